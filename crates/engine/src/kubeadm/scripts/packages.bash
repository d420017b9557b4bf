# Claims the server for the cluster, and installs what comes from its distribution.
mark owner "$owner"
mark id "$id"
mark node "$node"
mark stage preparing

missing=()
for need in containerd:containerd runc:runc iptables:iptables nft:nftables conntrack:conntrack modprobe:kmod; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
export DEBIAN_FRONTEND=noninteractive
# A new server often runs its first updates, and holds the locks meanwhile.
patiently() {
  for _ in $(seq 60); do
    "$@" 2>"$scratch/errors" && return
    grep -qE 'get lock|locked by' "$scratch/errors" || break
    sleep 5
  done
  "$@"
}
# A power cut may have left a package half installed.
if [ "$(ls /var/lib/dpkg/updates)$(dpkg --audit)" ]; then
  patiently dpkg --configure --pending || true
  apt-get -o DPkg::Lock::Timeout=300 install --yes -qq --fix-broken --no-remove
fi
if [ ${#missing[@]} -gt 0 ]; then
  patiently apt-get update -qq
  apt-get -o DPkg::Lock::Timeout=300 install --yes -qq --no-install-recommends "${missing[@]}"
fi
systemctl enable --quiet --now containerd
