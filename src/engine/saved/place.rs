//! Where the state is kept: a file, or a `ConfigMap`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use crate::{
    config::{LARGEST_CONFIG, read_file},
    platforms::kubernetes::{Kubernetes, is_name},
};

#[derive(Clone)]
pub enum Place {
    File(PathBuf),
    ConfigMap(String),
}

/// What was read, with what keeps another replica from writing between this read and its own write.
pub(super) struct Held {
    /// `None` if there is no state yet.
    pub text: Option<String>,
    lock: Option<File>,
    version: Option<String>,
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("configmap")) {
            Some((_, name)) if is_name(name) => Ok(Self::ConfigMap(name.to_owned())),
            None if !text.trim().is_empty() => Ok(Self::File(text.into())),
            _ => Err("write a file's path, or configmap:NAME for a ConfigMap in jobweir's own namespace"),
        }
    }
}

/// `None` for a file that cannot be locked. It cannot be written either, and can still be read.
fn lock(path: &Path) -> Result<Option<File>, String> {
    let Ok(lock) = File::create(path.with_added_extension("lock")) else { return Ok(None) };
    for _ in 0..100 {
        if !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Ok(Some(lock));
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Err("another process holds its lock".to_owned())
}

/// A disk that hangs holds a thread of its own, and no call.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

impl Place {
    pub(super) async fn read(&self, cluster: &Arc<Kubernetes>) -> Result<Held, String> {
        match self.clone() {
            Self::ConfigMap(name) => {
                let (text, version) = cluster.read_state(&name).await.map_err(|error| error.0)?;
                Ok(Held { text, lock: None, version })
            }
            Self::File(path) => {
                blocking(move || {
                    let lock = lock(&path)?;
                    if path.exists() && !path.is_file() {
                        return Err("it is not a regular file".to_owned());
                    }
                    let text = path.exists().then(|| read_file(&path, LARGEST_CONFIG)).transpose()?;
                    Ok(Held { text, lock, version: None })
                })
                .await
            }
        }
    }

    /// Gives false if another replica has written since `held` was read.
    pub(super) async fn write(
        &self,
        cluster: &Arc<Kubernetes>,
        held: Held,
        text: String,
        is_torn: bool,
    ) -> Result<bool, String> {
        match self.clone() {
            Self::ConfigMap(name) => {
                cluster.write_state(&name, &text, held.version.as_deref()).await.map_err(|error| error.0)
            }
            Self::File(path) => {
                blocking(move || {
                    let (new, _lock) = (path.with_added_extension("new"), held.lock);
                    let replace = || {
                        let mut file = File::create(&new)?;
                        file.write_all(text.as_bytes())?;
                        file.sync_all()?;
                        // It may be some other file, named by mistake.
                        if is_torn {
                            fs::rename(&path, path.with_added_extension("unreadable"))?;
                        }
                        fs::rename(&new, &path)
                    };
                    replace().map(|()| true).map_err(|error: io::Error| {
                        let _ = fs::remove_file(&new);
                        error.to_string()
                    })
                })
                .await
            }
        }
    }
}
