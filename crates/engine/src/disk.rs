//! The project loader's way to the real disk.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use lodestate_model::project::Files;

/// Above the loader's own limits, so that those are what users meet. This one ends an endless file.
const LIMIT_MIB: u64 = 64;

/// The files of this machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disk;

impl Files for Disk {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        if File::open(file)?.take((LIMIT_MIB << 20) + 1).read_to_end(&mut content)? as u64 > LIMIT_MIB << 20 {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 40).unwrap();
        assert_eq!(Disk.read(file.path()).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
