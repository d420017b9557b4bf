use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

fn one(text: &str) -> Value {
    documents("test.yaml", text.as_bytes()).unwrap().remove(0)
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    documents("test.yaml", bytes.as_ref())
        .unwrap_err()
        .render(false)
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    assert_eq!(
        one(
            "[0644, 0o17, 0x1F, 1_000, 089, 1.10, 1e3, -0b11, yes, NO, off, ~, '0644', !!str 1, !!int '2']"
        ),
        json!([
            420, 15, 31, 1000, 89, 1.1, 1000, -3, true, false, false, null, "0644", "1", 2
        ])
    );
    assert_eq!(
        one(
            "[2024-01-01, 12:30, 1.2.3, 9007199254740993, 18446744073709551615, -x, +inf, !!binary aGk=]"
        ),
        json!([
            "2024-01-01",
            "12:30",
            "1.2.3",
            9007199254740993_u64,
            u64::MAX,
            "-x",
            "+inf",
            "hi"
        ])
    );
}

#[test]
fn a_lone_dash_in_a_flow_list_is_text() {
    assert_eq!(
        one("a: [cat, -, é, -]\nb: '[-]'"),
        json!({"a": ["cat", "-", "é", "-"], "b": "[-]"})
    );
    assert_eq!(
        one("[_, -, '_', {a: -}]"),
        json!(["_", "-", "_", {"a": "-"}])
    );
    let later_error = refusal("a: [-, -, *unknown]");
    assert!(
        later_error.contains("test.yaml:1:11") && later_error.contains("[-, -, "),
        "{later_error}"
    );
    assert!(refusal(format!("[{}]", "-,".repeat(40))).contains("put the dash in quotes"));
}

#[test]
fn keys_become_text_and_the_last_one_wins() {
    assert_eq!(
        one("{80: a, on: b, x: 1, x: 2}"),
        json!({"80": "a", "true": "b", "x": 2})
    );
}

#[test]
fn merge_keys_apply_in_the_order_that_kubectl_gives_them() {
    let value =
        one("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}\nd: {p: 4, <<: *a}");
    assert_eq!(value["c"], json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(value["d"], json!({"p": 1, "q": 1}));
}

#[test]
fn every_way_of_saving_a_file_reads_alike() {
    let text = "---\n# nothing\n---\na: |\n  é\n  😀\n---\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    for bytes in [
        text.into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        "{\n\t\"a\":\t\"\\u00e9\\n\\ud83d\\ude00\\n\"\n}".into(),
    ] {
        assert_eq!(
            documents("test.yaml", &bytes).unwrap(),
            [json!({"a": "é\n😀\n"})]
        );
    }
    assert_eq!(
        documents("test.json", b"{\"a\": 1}\n{\"a\": 2}")
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    assert!(refusal(b"a: 1\nb: caf\xE9").contains("line 2 is not valid UTF-8"));
    assert!(refusal(b"\xFF\xFEa\0\n\0\0\xD8").contains("line 2 is not valid UTF-16LE"));
    for unmarked in [b"\xE9\0:\0", b"\0a\0:"] {
        assert!(
            refusal(unmarked)
                .contains("line 1 has a zero byte, as in a binary file or in UTF-16 without")
        );
    }
    assert!(refusal("a:\n\tb: 1").contains("indent with spaces"));
    assert!(refusal("a: {{ .Values.a }}").contains("test.yaml:1:5"));
    assert!(refusal("```yaml\na: 1\n```").contains("Markdown fence"));
    assert!(refusal("a:\u{a0}1\nb: 2").contains("line 1 has a no-break space"));
    assert!(refusal("a: &a [*a]").contains("inside the value"));
    assert!(refusal("- ".repeat(200)).contains("deeper than 100"));
    assert!(refusal(vec![b'#'; 65 << 20]).contains("limit of 64 MiB"));
    let levels = (1..12).map(|level| {
        format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        )
    });
    assert!(
        refusal(format!("a0: &a0 x\n{}", levels.collect::<String>()))
            .contains("expand to more than")
    );
}

#[test]
fn output_is_block_yaml() {
    let value = json!({"a": [{"b": "yes", "c": []}, ["-f", "10.0.0.1"]], "d": "one\n  two\n", "e": "12:30"});
    assert_eq!(
        to_string(&value),
        "a:\n  - b: \"yes\"\n    c: []\n  - - -f\n    - 10.0.0.1\nd: |\n  one\n    two\ne: \"12:30\"\n"
    );
    let long_key = json!({"a": {"k".repeat(2000): {"b": 1}}});
    assert_eq!(one(&to_string(&long_key)), long_key);
}

fn values() -> impl Strategy<Value = Value> {
    let pieces = [
        "a", "0", "1", "e", ".", "-", ":", " ", "\n", "\t", "#", "\"", "\\", "no", "<<", "é",
        "\u{85}", "\r",
    ];
    let text = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..6)
        .prop_map(|all| all.concat());
    let leaf = prop_oneof![4 => text.clone().prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_reads_back_the_same(value in values()) {
        prop_assert_eq!(&one(&to_string(&value)), &value);
        prop_assert_eq!(&one(&format!("a: {}", inline(&value)))["a"], &value);
    }
}
