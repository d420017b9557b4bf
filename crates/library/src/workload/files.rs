//! A workload's `files`.
//!
//! Those that are written out share one ConfigMap and one Secret. Each file or folder from
//! disk gets an object of its own, and so has all the room of one.

use std::collections::HashMap;

use indexmap::IndexMap;
use lodestate_model::{Context, Result, files::File, names};
use serde_json::{Value, json};

use super::pod::{Pod, label, path_label, require_absolute};
use crate::{Content, FileSource, Kind, Usage, Volume, data, files};

/// The kubelet makes the top of a volume from symbolic links, beside hidden copies of it all.
/// A folder below that has the files and nothing else.
const INNER: &str = "files";

/// What is mounted at one path.
struct Mounted<'a> {
    path: &'a str,
    /// One with no name, or those of a folder.
    files: Vec<File>,
}

impl Mounted<'_> {
    fn is_folder(&self) -> bool {
        self.files.iter().any(|it| !it.name.is_empty())
    }

    /// The rest of `path`, if that is in this folder.
    fn inside<'p>(&self, path: &'p str) -> Option<&'p str> {
        let rest = path.strip_prefix(self.path)?.strip_prefix('/');
        rest.filter(|it| self.is_folder() && !it.is_empty())
    }

    /// Nothing can be mounted where a read-only folder has no place for it, so what belongs
    /// inside joins the folder. Returns whether it does.
    fn take_in(&mut self, path: &str, files: &[File]) -> bool {
        let Some(rest) = self.inside(path) else {
            return false;
        };
        let is_hidden = |name: &str| {
            name.strip_prefix(rest)
                .is_some_and(|it| it.is_empty() || it.starts_with('/'))
        };
        self.files.retain(|it| !is_hidden(&it.name));
        for mut file in files.iter().cloned() {
            file.name = format!("{rest}/{}", file.name)
                .trim_end_matches('/')
                .to_owned();
            self.files.push(file);
        }
        true
    }
}

impl Pod<'_> {
    /// Adds the volumes, and returns the mounts. `others` are the paths of all other mounts.
    pub(super) fn add_files(
        &mut self,
        cx: &mut Context<'_>,
        texts: &IndexMap<String, String>,
        sources: &IndexMap<String, FileSource>,
        others: &[&str],
    ) -> Result<Vec<Value>> {
        texts
            .keys()
            .chain(sources.keys())
            .try_for_each(|path| require_absolute(path))?;
        let mut outermost_first = Vec::from_iter(sources);
        outermost_first.sort_by_key(|(path, _)| *path);
        let mut from_disk: Vec<Mounted<'_>> = Vec::new();
        for (written, source) in outermost_first {
            let files = source.read(cx).map_err(|error| error.at(written))?;
            let path = written.trim_end_matches('/');
            if !from_disk.iter_mut().any(|it| it.take_in(path, &files)) {
                from_disk.push(Mounted { path, files });
            }
        }
        let mut alone = Vec::new();
        for (path, text) in texts {
            let mut file = File::new("", text.as_str());
            file.is_secret = cx.is_secret_in(path, text);
            if !from_disk
                .iter_mut()
                .any(|it| it.take_in(path, std::slice::from_ref(&file)))
            {
                alone.push((path, text, file.is_secret));
            }
        }
        let mut mounts = self.add_texts(cx, &alone)?;
        for mounted in &from_disk {
            let mount = self.add_from_disk(cx, mounted, others);
            mounts.push(mount.map_err(|error| error.at(mounted.path))?);
        }
        Ok(mounts)
    }

    /// Mounts each file by itself, so that the rest of its folder stays as the image has it.
    fn add_texts(
        &mut self,
        cx: &mut Context<'_>,
        texts: &[(&String, &String, bool)],
    ) -> Result<Vec<Value>> {
        let mut mounts = Vec::new();
        for (is_secret, kind, role) in [
            (false, Kind::CONFIG_MAP, "-files"),
            (true, Kind::SECRET, "-secret-files"),
        ] {
            let files = texts.iter().filter(|(.., it)| *it == is_secret);
            let content =
                Content::text(files.clone().map(|(path, text, _)| (file_key(path), *text)));
            if content.is_empty() {
                continue;
            }
            let volume = data::derive(cx, &self.companion(kind, role), &content, &content)?;
            let name = volume.add_to(self, None)?;
            let mount = |path| json!({"name": name, "mountPath": path, "subPath": file_key(path), "readOnly": true});
            mounts.extend(files.map(|(path, ..)| mount(path)));
        }
        Ok(mounts)
    }

    fn add_from_disk(
        &mut self,
        cx: &mut Context<'_>,
        mounted: &Mounted<'_>,
        others: &[&str],
    ) -> Result<Value> {
        let own_name = mounted.path.rsplit('/').next().unwrap_or_default();
        let named = mounted.files.iter().map(|file| match file.name.as_str() {
            "" => (own_name, file),
            name => (name, file),
        });
        files::check_size(named.clone())?;
        // Only at the top of a volume does the kubelet make room for other mounts. And a patch's
        // object changes in place, which would empty an inner folder under the old pods.
        let is_top = others.iter().any(|it| mounted.inside(it).is_some())
            || (mounted.is_folder() && self.owner().usage() != Usage::Create);
        let folder = if is_top {
            String::new()
        } else {
            format!("{INNER}/")
        };
        let mut content = Content::default();
        let mut items = Vec::new();
        let mut keys = HashMap::<String, usize>::new();
        for (name, _) in named.clone() {
            *keys.entry(name.replace('/', "_")).or_default() += 1;
        }
        for (name, file) in named.clone() {
            let mut key = name.replace('/', "_");
            if !files::is_key(&key) || (key != name && keys[&key] > 1) {
                key = label(name, &names::digest(&name.into()));
            }
            content.add_bytes(&key, &file.content)?;
            let mut item = json!({"key": key, "path": format!("{folder}{name}")});
            if file.is_executable {
                item["mode"] = 0o755.into();
            }
            items.push(item);
        }
        let kind = match mounted.files.iter().any(|it| it.is_secret) {
            true => Kind::SECRET,
            false => Kind::CONFIG_MAP,
        };
        let role = format!("-files-{}", path_label(mounted.path));
        let volume = data::derive(cx, &self.companion(kind, &role), &content, &content)?;
        files::list(cx, named.map(|(name, _)| name.to_owned()).collect());

        let name = volume.add_to(self, None)?;
        let source = if matches!(volume, Volume::Secret(_)) {
            "secret"
        } else {
            "configMap"
        };
        for added in self.volumes.iter_mut().filter(|it| it["name"] == name) {
            added[source]["items"] = items.clone().into();
        }
        let mut mount = json!({"name": name, "mountPath": mounted.path, "readOnly": true});
        match (mounted.is_folder(), is_top) {
            (true, true) => {}
            (true, false) => mount["subPath"] = INNER.into(),
            (false, _) => mount["subPath"] = format!("{folder}{own_name}").into(),
        }
        Ok(mount)
    }
}

/// The key of a file in its ConfigMap or Secret: its path, where a key can spell that.
fn file_key(path: &str) -> String {
    let plain = path
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"/.-".contains(&byte));
    match path.strip_prefix('/') {
        Some(rest) if plain && rest.len() <= 253 && !rest.starts_with('.') => {
            rest.replace('/', "_")
        }
        _ => label(path, &names::digest(&path.into())),
    }
}
