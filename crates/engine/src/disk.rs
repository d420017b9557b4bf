//! The user's files: reads that have a limit, and writes that are all or nothing.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use lodestate_model::project::Files;
use tempfile::NamedTempFile;

/// Above the loader's own limits, so that those are what users meet. This one ends an endless file.
const LIMIT_MIB: u64 = 64;

/// The files of this machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disk;

impl Files for Disk {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        if File::open(file)?
            .take((LIMIT_MIB << 20) + 1)
            .read_to_end(&mut content)? as u64
            > LIMIT_MIB << 20
        {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("it is larger than {LIMIT_MIB} MiB"),
            ));
        }
        Ok(content)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect()
    }
}

/// A file's new content, complete and on disk beside it. A link is followed, not replaced.
#[derive(Debug)]
#[must_use = "nothing changes until it is committed"]
pub struct Staged {
    content: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// Content with the permissions that the file has, or else with what the umask leaves.
    pub fn new(file: &Path, text: &str) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let permissions = fs::metadata(file)
            .ok()
            .map(|metadata| metadata.permissions());
        if permissions.is_none() {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        Self::write(builder, file, text, permissions)
    }

    /// Content that only this user can read.
    pub fn private(file: &Path, text: &str) -> io::Result<Self> {
        Self::write(tempfile::Builder::new(), file, text, None)
    }

    fn write(
        mut builder: tempfile::Builder<'_, '_>,
        file: &Path,
        text: &str,
        permissions: Option<Permissions>,
    ) -> io::Result<Self> {
        let target = fs::canonicalize(file).or_else(|_| std::path::absolute(file))?;
        let mut content = builder
            .prefix(".lodestate-")
            .tempfile_in(target.parent().unwrap_or(&target))?;
        if let Some(permissions) = permissions {
            content.as_file().set_permissions(permissions)?;
        }
        content.write_all(text.as_bytes())?;
        content.as_file().sync_all()?;
        Ok(Self { content, target })
    }

    /// Puts the content in the file's place, in one step.
    pub fn commit(self) -> io::Result<()> {
        self.content.persist(self.target)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 40).unwrap();
        assert_eq!(
            Disk.read(file.path()).unwrap_err().kind(),
            io::ErrorKind::FileTooLarge
        );
    }

    #[test]
    fn a_write_waits_for_its_commit_and_keeps_links_and_permissions() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let real = folder.path().join("real");
        let link = folder.path().join("link");
        let seen = || {
            (
                fs::read_to_string(&real).unwrap(),
                fs::metadata(&real).unwrap().permissions().mode() & 0o777,
            )
        };
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();

        let staged = Staged::new(&link, "new").unwrap();
        assert_eq!(seen(), ("old".into(), 0o640));
        staged.commit().unwrap();
        assert_eq!(seen(), ("new".into(), 0o640));
        Staged::private(&link, "secret").unwrap().commit().unwrap();
        assert_eq!(seen(), ("secret".into(), 0o600));
        assert!(link.is_symlink());
    }
}
