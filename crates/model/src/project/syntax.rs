//! The fields of a project file. This is the only list of them.
//!
//! The loader refuses any other field, and the editor schema and the designer's forms
//! show these with their doc comments. The loader reads most of them from YAML nodes,
//! which have lines, so only the types that derive `Deserialize` are ever built.

use std::{collections::BTreeMap, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    FilePath,
    credentials::without_login,
    shape::{ANY, ResolvedSchema, Segment, ShapeId, schema_of},
};

// The top level of a project's main file.
#[derive(JsonSchema)]
#[schemars(rename = "project", rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct ProjectFields {
    /// The project's name, a DNS label. State is kept under it, so another name is another project.
    name: Option<String>,
    #[serde(flatten)]
    layer: EnvironmentFields,
    /// Fills each of these inputs wherever it is left out.
    defaults: Option<BTreeMap<String, OneOrMany<InstanceName>>>,
    /// The instances by their names.
    instances: Option<BTreeMap<String, InstanceFields>>,
    /// What it offers to other projects, each as `instance.output` or as any value with references.
    outputs: Option<BTreeMap<String, Value>>,
    /// Variants chosen with `-e`, each with its own state. A name such as `pr-*` stands for previews.
    environments: Option<BTreeMap<String, EnvironmentFields>>,
    /// The environment of a run without `-e`.
    default_environment: Option<String>,
    /// The vars that keep the value of their last `--var` in a run that gives none.
    keep_vars: Option<OneOrMany<String>>,
    /// Files and folders that hold more of this project.
    include: Option<OneOrMany<FilePath>>,
    /// Files and folders of composites, here or in git.
    components: Option<OneOrMany<Composites>>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum Composites {
    Local(FilePath),
    Git(GitFolder),
}

/// A folder of composites in a git repository.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(rename = "gitFolder")]
pub struct GitFolder {
    /// The repository, as `git clone` takes it.
    pub git: String,
    /// A tag, a branch or a whole commit id. The lock file pins its commit.
    #[schemars(rename = "ref")]
    pub reference: String,
    /// The folder in it. Default: all of it.
    pub path: Option<String>,
}

impl GitFolder {
    /// Its URL without the login, in which a token may stand in place of a user's name.
    pub fn repository(&self) -> String {
        without_login(&self.git)
    }
}

#[derive(JsonSchema)]
#[schemars(rename = "environment")]
#[expect(dead_code, reason = "only its schema is used")]
struct EnvironmentFields {
    /// The namespace for every instance that names none.
    namespace: Option<String>,
    /// Where the state is kept.
    state: Option<StateFields>,
    /// Values for `${{ vars.NAME }}`; `--var` overrides them.
    vars: Option<BTreeMap<String, Var>>,
    /// Values for `${{ secrets.NAME }}`, which are never printed.
    secrets: Option<BTreeMap<String, SecretFields>>,
}

#[derive(JsonSchema)]
#[schemars(rename = "state")]
#[expect(dead_code, reason = "only its schema is used")]
struct StateFields {
    /// The instance whose cluster holds the state. Default: the only existing cluster.
    cluster: Option<InstanceName>,
    /// The namespace there. Default: `lodestate`.
    namespace: Option<String>,
    /// How many revisions are kept, beside those that a rollback would go to. Default: 10.
    #[schemars(range(min = 1, max = 100))]
    history: Option<u32>,
}

// Any value. The forms are spelt out so that the designer offers a text field for a new var.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum Var {
    Text(String),
    Number(f64),
    Flag(bool),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "secret")]
pub(super) struct SecretFields {
    /// Makes the value once and keeps it in state.
    pub generate: Option<Alphabet>,
    /// How many characters to generate; for `base64`, how many bytes to encode.
    #[schemars(range(min = 8, max = 4096))]
    pub length: Option<usize>,
    /// The former name of a generated secret, whose value it keeps.
    pub renamed_from: Option<String>,
    /// The environment variable that holds it.
    pub env: Option<String>,
    /// The file that holds it.
    pub file: Option<FilePath>,
    /// Ciphertext from `lodestate secret set`.
    pub encrypted: Option<String>,
    /// A file that SOPS has encrypted.
    pub sops: Option<FilePath>,
    /// The value in that file, such as `db.password`. Default: the whole file.
    pub key: Option<String>,
    /// Whether it may be missing. An arg that refers to it is then left unset.
    #[schemars(extend("default" = false))]
    pub optional: Option<bool>,
}

/// What a generated secret is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Alphabet {
    /// Letters and digits.
    Password,
    /// Hex digits.
    Hex,
    /// Random bytes, in base64.
    Base64,
}

#[derive(JsonSchema)]
#[schemars(rename = "instance", rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct InstanceFields {
    /// The component.
    r#type: String,
    /// The component's arguments.
    args: Option<Value>,
    /// For each input: `instance`, `instance.output`, or a list of them.
    inputs: Option<BTreeMap<String, OneOrMany<InstanceName>>>,
    /// Instances that must be ready first.
    #[schemars(extend("default" = []))]
    depends_on: Option<OneOrMany<InstanceName>>,
    /// Leaves the instance out when false or empty.
    when: Option<bool>,
    /// A list of names or a map: one instance for each item.
    for_each: Option<Value>,
    #[serde(flatten)]
    settings: SettingFields,
}

// A field that is added here is accepted, typed, and offered by editors and the designer.
// `Expander::settings` gives it its meaning.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SettingFields {
    /// How long it may take to become ready, such as `5m`.
    pub timeout: Option<String>,
    /// How long a crash loop may last, such as `90s`.
    pub fail_after: Option<String>,
    /// Whether an apply waits until it is ready.
    #[schemars(extend("default" = true))]
    pub wait: Option<bool>,
    /// What must hold before it counts as ready, of its own objects or of others.
    #[serde(default)]
    pub wait_for: Vec<WaitFor>,
    /// Refuses to delete its objects.
    #[schemars(extend("default" = false))]
    pub protect: Option<bool>,
    /// Its former name, which keeps its objects and stored values. With `forEach`, also a map
    /// from items to the former names of their members.
    pub renamed_from: Option<Former>,
    /// Fields that others may change.
    #[serde(default)]
    pub ignore_fields: Vec<IgnoredFields>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(super) enum Former {
    Name(String),
    ByItem(BTreeMap<String, String>),
}

/// An object, and a condition or a value that it must have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitFor {
    /// Its kind.
    #[serde(default)]
    #[schemars(!default)]
    pub kind: String,
    /// Its name.
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// Its namespace. Default: that of the instance's objects.
    pub namespace: Option<String>,
    /// Its `apiVersion`, where two groups have the kind.
    pub api_version: Option<String>,
    /// The type of a condition that must be `True`, or else as `equals` says.
    pub condition: Option<String>,
    /// The JSON pointer of a field, such as `/status/phase`.
    pub path: Option<String>,
    /// The value that the field must have.
    pub equals: Option<String>,
}

/// Fields of an instance's objects that others may change.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct IgnoredFields {
    /// Only objects of this kind.
    pub kind: Option<String>,
    /// Only objects of this name.
    pub name: Option<String>,
    /// JSON pointers.
    // Typing reports it as missing. The default lets the other settings be checked in the
    // same load.
    #[serde(default)]
    #[schemars(!default)]
    pub paths: Vec<String>,
}

impl IgnoredFields {
    /// Whether it is for the object of this kind and name.
    pub fn is_for(&self, kind: &str, name: &str) -> bool {
        self.kind.as_deref().is_none_or(|it| it == kind)
            && self.name.as_deref().is_none_or(|it| it == name)
    }
}

// Text that starts with the name of an instance. The designer finds these by the type's name.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct InstanceName(String);

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// The shapes of a project file, whatever its components are.
pub struct Syntax {
    /// The shape of a whole file is its root.
    pub schema: ResolvedSchema,
    /// The shape of an instance.
    pub instance: ShapeId,
    pub(super) environment: ShapeId,
    pub(super) state: ShapeId,
    /// The names of the fields of an instance that say how the engine treats it.
    pub settings: Vec<String>,
}

/// The syntax of a project file.
pub static SYNTAX: LazyLock<Syntax> = LazyLock::new(Syntax::new);

impl Syntax {
    fn new() -> Self {
        let schema = ResolvedSchema::new(&schema_of::<ProjectFields>());
        let section = |name| schema.shapes[schema.root].field(name).unwrap_or(ANY);
        let entry = |name| {
            let rest = schema.shapes[section(name)]
                .objects()
                .find_map(|object| object.rest);
            rest.unwrap_or(ANY)
        };
        let settings = ResolvedSchema::new(&schema_of::<SettingFields>());
        Self {
            instance: entry("instances"),
            environment: entry("environments"),
            state: section("state"),
            settings: settings.shapes[settings.root]
                .fields()
                .map(|(name, _)| name.to_owned())
                .collect(),
            schema,
        }
    }

    /// The names of the fields of a map that has this shape.
    pub(super) fn fields(&self, shape: ShapeId) -> Vec<&str> {
        self.schema.shapes[shape]
            .fields()
            .map(|(name, _)| name)
            .collect()
    }

    /// Whether the text at this path of a project file is `instance` or `instance.output`.
    pub fn names_instance<'a>(&self, path: impl IntoIterator<Item = Segment<'a>>) -> bool {
        let mut choices = self.schema.at(path).flat_map(|shape| &shape.choices);
        choices.any(|choice| choice.definition == InstanceName::schema_name())
    }
}
