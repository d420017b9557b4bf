//! From a kustomization's files to its objects.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lodestate_model::{
    Masker, SecretScope, credentials,
    kustomize::{Build, Built, Fault, LoadRestrictor},
    names,
    paths::normalised,
    project::Diagnostics,
    yaml,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    inputs::{Inputs, Origins},
    overlay,
    references::FILE_NAMES,
};
use crate::{
    code::Code,
    error::{Error, Result},
    private_folder::PrivateFolder,
    process::{self, Tool},
};

/// No text equals a longer value by chance.
const LONGEST_WORD: usize = 20;

/// The `kustomize` of a run.
#[derive(Default)]
pub(crate) struct Kustomize(Tool);

impl Kustomize {
    /// The answer to `question`. That is the `stored` one, if it was made from the same inputs.
    pub(crate) async fn answer(
        &self,
        question: &Build,
        origins: &Origins<'_>,
        stored: Option<&Value>,
    ) -> Result<Result<Built, Fault>> {
        let files = origins.files;
        let folder = Path::new(&question.path.0);
        let inputs = match Inputs::of(folder, origins).await {
            Err(error) if error.code() == Code::File => return Ok(Err(at_path(error.to_string()))),
            inputs => inputs?,
        };
        let mut settings = json!(question);
        settings["path"] = files.relative(folder).into();
        let digest = names::digest(&json!([settings, inputs.digest(files)]));
        if let Some(same) = stored.filter(|it| it["Ok"]["inputs"] == digest.as_str()) {
            return Ok(Ok(Built::deserialize(&same["Ok"])?));
        }

        let find = lodestate_download::kustomize(&origins.downloads.progress);
        let program = self.0.path(find).await?;
        let _turn = self.0.turn().await?;
        let no_room = |error| {
            Error::of(
                Code::File,
                format!("cannot copy the kustomization's files: {error}"),
            )
        };
        let copy = Copy {
            folder: PrivateFolder::new().map_err(no_room)?,
            program,
            question,
            root: files.root(),
        };
        copy.fill(&inputs).map_err(no_room)?;
        let objects = copy.build_and_check(&inputs).await?;
        Ok(objects.map(|objects| Built {
            inputs: digest,
            secrets: outside_secrets(&inputs, &objects),
            empty_files: inputs.empty,
            objects,
        }))
    }
}

fn at_path(message: String) -> Fault {
    let at = "path".to_owned();
    Fault { at, message }
}

/// The decrypted values that are in other objects than Secrets. A short one that was meant
/// for a Secret is there by chance, as the user `postgres` is beside the image.
fn outside_secrets(inputs: &Inputs, objects: &[Value]) -> Vec<String> {
    let masker = Masker::default();
    let mut decrypted = SecretScope::default();
    for (text, is_for_secret) in &inputs.secrets {
        let may_be_outside = !is_for_secret || text.len() > LONGEST_WORD;
        decrypted.extend(masker.learn(text).filter(|_| may_be_outside));
    }
    let mut found = SecretScope::default();
    for object in objects.iter().filter(|it| it["kind"] != "Secret") {
        found.receive(&decrypted, object);
    }
    found.texts().map(str::to_owned).collect()
}

/// The inputs in a private folder, each under its absolute path.
struct Copy<'a> {
    folder: PrivateFolder,
    program: PathBuf,
    question: &'a Build,
    /// The project's folder.
    root: &'a Path,
}

type Objects = Result<Vec<Value>, Fault>;

impl Copy<'_> {
    /// From the private folder.
    fn place(path: &Path) -> PathBuf {
        Path::new("files").join(normalised(path).strip_prefix("/").unwrap_or(path))
    }

    fn fill(&self, inputs: &Inputs) -> std::io::Result<()> {
        for (path, content) in &inputs.files {
            self.write(&Self::place(path), content)?;
        }
        Ok(())
    }

    fn write(&self, place: &Path, content: &[u8]) -> std::io::Result<()> {
        let path = self.folder.path().join(place);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, content)
    }

    async fn build_and_check(&self, inputs: &Inputs) -> Result<Objects> {
        let question = self.question;
        if question.images.is_empty() && question.patches.is_empty() {
            return self.run(&Self::place(Path::new(&question.path.0))).await;
        }
        let mut whole = overlay::whole(question);
        whole["buildMetadata"] = self.build_metadata(inputs);
        let (built, probed) = tokio::try_join!(
            self.run_under("overlay", whole),
            self.run_under("probe", overlay::probe(question, None))
        )?;
        let (mut built, probed) = match (built, probed) {
            (Ok(built), Ok(probed)) => (built, probed),
            (Err(fault), _) | (_, Err(fault)) => return Ok(Err(fault)),
        };
        for (index, patch) in question.patches.iter().enumerate() {
            if patch.target.is_none() || overlay::is_marked(&probed, index) {
                continue;
            }
            // A patch may have deleted the object, or its annotations.
            match self
                .run_under("probe", overlay::probe(question, Some(index)))
                .await?
            {
                Ok(before) if overlay::is_marked(&before, index) => {}
                Ok(before) => return Ok(Err(overlay::unmatched_patch(question, index, &before))),
                Err(fault) => return Ok(Err(fault)),
            }
        }
        let folder = normalised(Path::new(&question.path.0));
        for object in &mut built {
            overlay::rebase_origins(object, "../files/", &folder);
        }
        Ok(overlay::unmatched_image(question, &probed, &built).map_or(Ok(built), Err))
    }

    /// Kustomize heeds that field only in the outermost kustomization.
    fn build_metadata(&self, inputs: &Inputs) -> Value {
        let folder = normalised(Path::new(&self.question.path.0));
        let own = FILE_NAMES
            .iter()
            .find_map(|it| inputs.files.get(&folder.join(it)));
        let own = own.and_then(|content| yaml::documents("", content).ok()?.pop());
        own.map(|it| it["buildMetadata"].clone())
            .unwrap_or_default()
    }

    /// Builds a kustomization with these `fields`, whose one base is the user's.
    async fn run_under(&self, name: &str, mut fields: Value) -> Result<Objects> {
        let base = Path::new("..").join(Self::place(Path::new(&self.question.path.0)));
        fields["resources"] = json!([base]);
        let file = Path::new(name).join(FILE_NAMES[0]);
        self.write(&file, fields.to_string().as_bytes())
            .map_err(Error::new)?;
        self.run(Path::new(name)).await
    }

    async fn run(&self, place: &Path) -> Result<Objects> {
        let mut command = Command::new(&self.program);
        command.arg("build").arg(self.folder.path().join(place));
        if self.question.load_restrictor == LoadRestrictor::None {
            command.arg("--load-restrictor=LoadRestrictionsNone");
        }
        let output = process::run("kustomize", &mut command, &[]).await?;
        if !output.status.success() {
            return Ok(Err(at_path(self.complaint(&output))));
        }
        let objects = yaml::documents("the output of kustomize", &output.stdout);
        Ok(Ok(objects.map_err(|problem| Diagnostics(vec![problem]))?))
    }

    /// Kustomize's error with the user's paths, and without the warnings before it.
    fn complaint(&self, output: &std::process::Output) -> String {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said
            .split_once("Error: ")
            .map_or(&*said, |(_, error)| error);
        let private = self.folder.path().display();
        let project = Self::place(self.root);
        let mut said = Value::from(
            said.trim()
                .replace(&format!("{private}/{}/", project.display()), "")
                .replace(&format!("../{}/", project.display()), "")
                .replace(&format!("{private}/files"), ""),
        );
        credentials::replace(&mut said, false, &mut |_| lodestate_model::MASK.to_owned());
        let said = said.as_str().unwrap_or_default();
        let advice = match said {
            "" => return format!("kustomize ended with {}", output.status),
            _ if said.contains("security; file") => ". To allow that, set `loadRestrictor: none`",
            _ if said.contains("--enable-helm") => ". Make the chart a `k8s.helm-chart.v1`",
            _ if said.contains("plugins disabled") => ". No plugin is run, and SOPS needs none",
            _ => "",
        };
        format!("kustomize: {said}{advice}")
    }
}
