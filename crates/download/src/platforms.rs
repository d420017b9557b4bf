//! The pinned Helm, Kustomize and SOPS of each platform that Lodestate is released for.

use crate::package::{HELM, KUSTOMIZE, Package, SOPS};

pub(crate) struct Pinned {
    pub(crate) helm: Package,
    pub(crate) kustomize: Package,
    pub(crate) sops: Package,
}

/// `os` and `arch` are as in [`std::env::consts`].
pub(crate) fn pinned(os: &str, arch: &str) -> Option<Pinned> {
    Some(match (os, arch) {
        ("linux", "x86_64") => Pinned {
            helm: HELM,
            kustomize: KUSTOMIZE,
            sops: SOPS,
        },
        ("linux", "aarch64") => Pinned {
            helm: Package {
                file: "https://get.helm.sh/helm-v4.2.0-linux-arm64.tar.gz",
                sha256: "1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670",
                programs: &["linux-arm64/helm"],
            },
            kustomize: Package {
                file: "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1/kustomize_v5.8.1_linux_arm64.tar.gz",
                sha256: "0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142",
                programs: &["kustomize"],
            },
            sops: Package {
                file: "https://github.com/getsops/sops/releases/download/v3.13.1/sops-v3.13.1.linux.arm64",
                sha256: "19576fb1734dbf8fb77eda0cf0f3a2218f99bf4d33b814318e5e10d6babb9820",
                programs: &["sops"],
            },
        },
        ("macos", "aarch64") => Pinned {
            helm: Package {
                file: "https://get.helm.sh/helm-v4.2.0-darwin-arm64.tar.gz",
                sha256: "f13f959015447b6bc309f9fd506509926543988a39035c088b52522ec95e2acb",
                programs: &["darwin-arm64/helm"],
            },
            kustomize: Package {
                file: "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1/kustomize_v5.8.1_darwin_arm64.tar.gz",
                sha256: "8886f8a78474e608cc81234f729fda188a9767da23e28925802f00ece2bab288",
                programs: &["kustomize"],
            },
            sops: Package {
                file: "https://github.com/getsops/sops/releases/download/v3.13.1/sops-v3.13.1.darwin.arm64",
                sha256: "a2c0dd37eb031068af6ef213b78cfa67b7f1afd76c2e5cc404257f42bbc8367d",
                programs: &["sops"],
            },
        },
        ("macos", "x86_64") => Pinned {
            helm: Package {
                file: "https://get.helm.sh/helm-v4.2.0-darwin-amd64.tar.gz",
                sha256: "1376ea697140e4db316736e760d5a47d12afc1524dce704476ef06fd7fdeddc6",
                programs: &["darwin-amd64/helm"],
            },
            kustomize: Package {
                file: "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1/kustomize_v5.8.1_darwin_amd64.tar.gz",
                sha256: "ee7cf0c1e3592aa7bb66ba82b359933a95e7f2e0b36e5f53ed0a4535b017f2f8",
                programs: &["kustomize"],
            },
            sops: Package {
                file: "https://github.com/getsops/sops/releases/download/v3.13.1/sops-v3.13.1.darwin.amd64",
                sha256: "dad79d1b1dea767ca38ffaa50e10330a3e807dd13c853ef9c880567acef4f1ef",
                programs: &["sops"],
            },
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_of_a_release_has_the_same_versions() {
        let workflow = include_str!("../../../.github/workflows/release.yml");
        let targets = workflow.lines().filter(|it| it.contains("{ os: "));
        let targets = Vec::from_iter(targets.filter_map(|it| it.split("target: ").nth(1)));
        assert!(!targets.is_empty());
        for target in targets {
            let os = if target.contains("darwin") {
                "macos"
            } else {
                "linux"
            };
            let own = pinned(os, target.split('-').next().unwrap()).expect(target);
            for (own, usual) in [
                (own.helm, HELM),
                (own.kustomize, KUSTOMIZE),
                (own.sops, SOPS),
            ] {
                let version = usual.file.split('-').find(|it| it.contains('.')).unwrap();
                assert!(own.file.contains(version), "{}", own.file);
            }
        }
    }
}
