//! A Bash script with its variables. It reaches the server on standard input, so no value
//! is in any process's arguments, and none is ever read as a command.

/// Whatever a login prints before this line is not the script's.
pub(super) const START: &str = "lodestate: begin";

#[derive(Clone, Default)]
pub(crate) struct Script {
    variables: String,
    body: String,
}

impl Script {
    /// One that is made of these `parts`, in order.
    pub(crate) fn new(parts: &[&str]) -> Self {
        Self {
            variables: String::new(),
            body: parts.join("\n"),
        }
    }

    #[must_use]
    pub(crate) fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables += &format!("{name}={}\n", quoted(&value.to_string()));
        self
    }

    #[must_use]
    pub(crate) fn with_list<T: ToString>(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        let values = Vec::from_iter(values.into_iter().map(|it| quoted(&it.to_string())));
        self.variables += &format!("{name}=({})\n", values.join(" "));
        self
    }

    /// In braces, Bash reads all of it before it runs any. So one that is cut off does
    /// nothing, and the input that follows it is left for its commands.
    pub(super) fn text(&self) -> String {
        let Self { variables, body } = self;
        format!("{{\nprintf '\\n%s\\n' '{START}'\n{variables}{body}\nexit\n}}\n")
    }
}

/// `word` as any POSIX shell reads it back.
pub(super) fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn values_stay_text_and_the_input_after_a_script_is_left_for_it() {
        let text = "a 'b' \"c\" $(exit 1) `exit 1` \\ $HOME\n}\nexit 1 # é";
        let script = Script::new(&[r#"printf '%s|' "$one" "${all[@]}"; cat"#])
            .with("one", text)
            .with_list("all", [text, ""]);
        let mut bash = Command::new("bash");
        let bash = bash.arg("-s").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut bash = bash.spawn().unwrap();
        write!(bash.stdin.take().unwrap(), "{}input", script.text()).unwrap();
        let output = String::from_utf8(bash.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(output, format!("\n{START}\n{text}|{text}||input"));
    }
}
