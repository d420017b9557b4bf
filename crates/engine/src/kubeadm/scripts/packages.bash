# Claims the server for the cluster, and installs what comes from its distribution.
mark owner "$owner"
mark id "$id"
mark node "$node"
mark stage preparing

missing=()
for need in containerd:containerd runc:runc iptables:iptables nft:nftables conntrack:conntrack modprobe:kmod; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ ${#missing[@]} -gt 0 ]; then
  export DEBIAN_FRONTEND=noninteractive
  # A new server often runs its first updates, and holds these locks meanwhile.
  retry apt-get update -qq
  apt-get -o DPkg::Lock::Timeout=300 install --yes -qq --no-install-recommends "${missing[@]}"
fi
systemctl enable --quiet --now containerd
