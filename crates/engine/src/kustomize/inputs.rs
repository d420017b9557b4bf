//! Gathering all the files that a kustomization is built from.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use futures::future::BoxFuture;
use lodestate_model::{
    paths::normalised,
    project::{Diagnostics, Files},
    question::Source,
    yaml,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    references::{self, FILE_NAMES, Purpose, Reference},
    remote::Remote,
};
use crate::{
    ciphertext,
    code::Code,
    disk::Disk,
    error::{Error, Result},
    inputs::{
        InputFiles,
        documents::{self, Downloads},
        folders, git,
        seal::is_under,
        sops::{Encrypted, Sops},
    },
};

/// Where what is fetched goes, in the folder of the kustomization that names it.
const FETCHED: &str = ".fetched";
/// Only remote bases that name one another lead deeper.
const MOST_LEVELS: usize = 50;

/// Where files come from.
pub(crate) struct Origins<'a> {
    pub(crate) files: &'a InputFiles,
    pub(crate) downloads: &'a Downloads<'a>,
    pub(crate) sops: &'a Sops,
}

/// The files of a kustomization and of all its bases, decrypted.
#[derive(Default)]
pub(super) struct Inputs {
    /// By their absolute paths, without `..`.
    pub(super) files: BTreeMap<PathBuf, Vec<u8>>,
    /// The values that were encrypted, each with whether it is meant for a Secret's data.
    pub(super) secrets: Vec<(String, bool)>,
    /// The names of the files of resources that hold none.
    pub(super) empty: Vec<String>,
}

impl Inputs {
    pub(super) async fn of(folder: &Path, origins: &Origins<'_>) -> Result<Self> {
        let mut gathering = Gathering {
            origins,
            inputs: Self::default(),
            visited: HashSet::new(),
        };
        let place = Place {
            source: folder.to_owned(),
            copy: normalised(folder),
            checkout: None,
        };
        gathering.kustomization(place, None, 0).await?;
        Ok(gathering.inputs)
    }

    /// It is the same in every checkout of the project.
    pub(super) fn digest(&self, files: &InputFiles) -> String {
        let mut hasher = Sha256::new();
        for (path, content) in &self.files {
            hasher.update(format!("{}\0{}\0", files.relative(path), content.len()));
            hasher.update(content);
        }
        hex::encode(hasher.finalize())
    }
}

/// A file or a folder.
#[derive(Clone)]
struct Place {
    /// Where it is read. That keeps its `..`, which means something else behind a symbolic link.
    source: PathBuf,
    /// Where Kustomize finds it.
    copy: PathBuf,
    /// The checkout that it is in, unless it is one of the project's own files.
    checkout: Option<PathBuf>,
}

impl Place {
    fn join(&self, path: &str) -> Self {
        Self {
            source: self.source.join(path),
            copy: normalised(&self.copy.join(path)),
            checkout: self.checkout.clone(),
        }
    }
}

/// The kustomization whose references are being followed.
struct Holder {
    folder: Place,
    name: String,
    /// If its resources are the settings of plugins, the folder of the kustomization that uses
    /// those. The paths in them start there.
    plugins_of: Option<Place>,
    level: usize,
}

struct Gathering<'a> {
    origins: &'a Origins<'a>,
    inputs: Inputs,
    /// Folders, each with the one whose plugins it has.
    visited: HashSet<(PathBuf, Option<PathBuf>)>,
}

impl Gathering<'_> {
    fn kustomization(
        &mut self,
        folder: Place,
        plugins_of: Option<Place>,
        level: usize,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // Kustomize itself reports a circle.
            let user = plugins_of.as_ref().map(|it| it.copy.clone());
            if !self.visited.insert((folder.copy.clone(), user)) || level > MOST_LEVELS {
                return Ok(());
            }
            let file = self.file_of(&folder)?;
            let boundary = folders::boundary(self.origins.files, &folder.source);
            let content = self.read(&file, boundary, Purpose::Other).await?;
            let holder = Holder {
                name: self.name(&file),
                folder,
                plugins_of,
                level,
            };
            let mut fields = parse(&holder.name, &content)?.pop().unwrap_or_default();
            let written = fields.clone();
            for reference in references::of_kustomization(&mut fields) {
                self.follow(&holder, reference).await?;
            }
            let content = match fields == written {
                true => content,
                false => fields.to_string().into_bytes(),
            };
            self.inputs.files.insert(file.copy, content);
            Ok(())
        })
    }

    fn file_of(&self, folder: &Place) -> Result<Place> {
        let mut found = FILE_NAMES.map(|it| folder.join(it)).to_vec();
        found.retain(|it| self.is_file(it));
        let fault = match found.len() {
            1 => return Ok(found.remove(0)),
            0 if self.is_file(folder) => {
                "is a file: name the folder that has the kustomization.yaml"
            }
            0 if !self.is_folder(folder) => "does not exist",
            0 => "has no kustomization.yaml. A folder of plain manifests is for `k8s.manifests.v1`",
            _ => "has more than one kustomization file",
        };
        Err(Error::of(
            Code::File,
            format!("{} {fault}", self.name(folder)),
        ))
    }

    async fn follow(&mut self, holder: &Holder, mut reference: Reference<'_>) -> Result<()> {
        let purpose = match reference.purpose {
            Purpose::Resource if holder.plugins_of.is_some() => Purpose::Plugin,
            purpose => purpose,
        };
        if reference.is_inline() {
            let text = reference.location().as_bytes();
            return self
                .follow_plugins(holder, purpose, &holder.name, text)
                .await;
        }
        let may_be_folder = matches!(purpose, Purpose::Resource | Purpose::Plugin);
        let mut place = holder.folder.join(reference.location());
        let exists = self.is_file(&place) || self.is_folder(&place);
        if let Some(seal) = self.origins.files.seals.around(&holder.folder.source)
            && !(exists && place.source.starts_with(seal) && place.copy.starts_with(seal))
        {
            let message = format!(
                "{} names {}, which is not in its shared composite's folder",
                holder.name,
                reference.location()
            );
            return Err(Error::of(Code::File, message));
        }
        if !exists {
            let missing = format!(
                "{} names {}, which does not exist",
                holder.name,
                self.name(&place)
            );
            let remote = Remote::of(reference.location(), may_be_folder);
            let remote = remote.ok_or_else(|| Error::of(Code::File, missing))?;
            place = self
                .fetch_either(&holder.folder, remote, &mut reference)
                .await?;
        }
        if may_be_folder && !self.is_file(&place) {
            let user = holder.plugins_of.as_ref().unwrap_or(&holder.folder);
            let plugins_of = (purpose == Purpose::Plugin).then(|| user.clone());
            return self
                .kustomization(place, plugins_of, holder.level + 1)
                .await;
        }
        let name = self.name(&place);
        let content = self.read(&place, &holder.folder.source, purpose).await?;
        if purpose == Purpose::Resource && parse(&name, &content)?.iter().all(documents::is_empty) {
            self.inputs.empty.push(name.clone());
        }
        self.follow_plugins(holder, purpose, &name, &content)
            .await?;
        self.inputs.files.insert(place.copy, content);
        Ok(())
    }

    async fn follow_plugins(
        &mut self,
        holder: &Holder,
        purpose: Purpose,
        name: &str,
        content: &[u8],
    ) -> Result<()> {
        if purpose != Purpose::Plugin {
            return Ok(());
        }
        let user = Holder {
            folder: holder.plugins_of.as_ref().unwrap_or(&holder.folder).clone(),
            name: holder.name.clone(),
            plugins_of: None,
            level: holder.level,
        };
        for mut settings in parse(name, content)? {
            for reference in references::of_plugin(&mut settings) {
                Box::pin(self.follow(&user, reference)).await?;
            }
        }
        Ok(())
    }

    /// The same as [`Self::fetch`] for a URL that may turn out to be a file's.
    async fn fetch_either(
        &self,
        folder: &Place,
        remote: Remote,
        reference: &mut Reference<'_>,
    ) -> Result<Place> {
        let Downloads { lock, secrets, .. } = self.origins.downloads;
        if !matches!(
            remote,
            Remote::Git {
                may_be_file: true,
                ..
            }
        ) {
            return self.fetch(folder, remote, reference).await;
        }
        if lock.digest(&secrets.text(reference.location())).is_some() {
            return self.fetch(folder, Remote::Download, reference).await;
        }
        let error = match self.fetch(folder, remote, reference).await {
            Err(error) => error,
            found => return found,
        };
        // The address of a repository that cannot be fetched gives a web page.
        let has_objects = |place: &Place| {
            let content = std::fs::read(&place.source).unwrap_or_default();
            parse("", &content).is_ok_and(|all| all.iter().any(|it| it["kind"].is_string()))
        };
        let file = self.fetch(folder, Remote::Download, reference).await;
        file.ok().filter(has_objects).ok_or(error)
    }

    /// Fetches what `reference` names, and points that at the copy.
    async fn fetch(
        &self,
        folder: &Place,
        remote: Remote,
        reference: &mut Reference<'_>,
    ) -> Result<Place> {
        let downloads = self.origins.downloads;
        let (fetched, inner, source) = match remote {
            Remote::Git {
                url,
                reference,
                folder,
                with_submodules,
                ..
            } => {
                let Downloads { lock, secrets, .. } = downloads;
                let checkout =
                    git::checkout(&url, &reference, with_submodules, lock, secrets).await?;
                let source = checkout.join(&folder);
                (checkout, folder, source)
            }
            Remote::Download => {
                let location = reference.location().to_owned();
                let name = location.rsplit('/').next().unwrap_or_default().to_owned();
                let file = downloads
                    .fetch(&Source {
                        location,
                        sha256: None,
                    })
                    .await?;
                (file.clone(), name, file)
            }
        };
        let id = hex::encode(&Sha256::digest(reference.location())[..6]);
        let path = format!("{FETCHED}/{id}/{inner}");
        reference.redirect(&path);
        Ok(Place {
            source,
            copy: normalised(&folder.copy.join(path)),
            checkout: Some(fetched),
        })
    }

    /// A symbolic link may lead anywhere in the project, or in the folder `within`.
    async fn read(&mut self, place: &Place, within: &Path, purpose: Purpose) -> Result<Vec<u8>> {
        let Origins { files, sops, .. } = self.origins;
        let name = self.name(place);
        let is_named_outside = !normalised(&place.source).starts_with(normalised(within));
        let (stays, reader): (_, &(dyn Files + Sync)) = match &place.checkout {
            Some(checkout) => (is_under(&place.source, checkout), &Disk),
            None if is_named_outside => {
                let boundary = folders::boundary(files, &place.source);
                (files.stays_within(&place.source, boundary), *files)
            }
            None => (files.stays_within(&place.source, within), *files),
        };
        if !stays {
            let message =
                format!("{name} leaves the project or its repository, as by a symbolic link");
            return Err(Error::of(Code::File, message));
        }
        let content = reader.read(&place.source);
        let content = content
            .map_err(|error| Error::of(Code::File, format!("cannot read {name}: {error}")))?;
        let is_for_secret = purpose == Purpose::SecretData;
        let Some(encrypted) = Encrypted::of(&place.copy, &content) else {
            if is_for_secret {
                ciphertext::refuse_secret(&String::from_utf8_lossy(&content))
                    .map_err(|it| it.about(&name))?;
            }
            return Ok(content);
        };
        self.origins.files.seals.allow_decrypting(&place.source)?;
        let decrypted = sops.decrypt(&name, encrypted).await?;
        let hidden = decrypted.in_secrets.iter().map(|it| (it.clone(), true));
        let others = decrypted
            .in_the_open
            .iter()
            .map(|it| (it.clone(), is_for_secret));
        self.inputs.secrets.extend(hidden.chain(others));
        Ok(decrypted.content.clone())
    }

    fn is_file(&self, place: &Place) -> bool {
        match place.checkout {
            Some(_) => place.source.is_file(),
            None => self.origins.files.is_file(&place.source),
        }
    }

    fn is_folder(&self, place: &Place) -> bool {
        match place.checkout {
            Some(_) => place.source.is_dir(),
            None => self.origins.files.is_folder(&place.source),
        }
    }

    fn name(&self, place: &Place) -> String {
        let name = self.origins.files.relative(&place.copy);
        if name.is_empty() {
            ".".to_owned()
        } else {
            name
        }
    }
}

fn parse(name: &str, content: &[u8]) -> Result<Vec<Value>> {
    Ok(yaml::documents(name, content).map_err(|problem| Diagnostics(vec![problem]))?)
}
