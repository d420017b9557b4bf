# Written by Lodestate. It runs before the kubelet and every minute, since a reboot,
# cloud-init and a restart of the network each undo some of it.
set -eu
home=/etc/lodestate
# Tells our routes from all others.
protocol=149

[ "$(wc -l </proc/swaps)" -le 1 ] || swapoff --all
# modprobe fails for a feature that the kernel has built in.
[ -e /proc/sys/net/bridge ] || modprobe br_netfilter
grep -qw overlay /proc/filesystems || modprobe overlay
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

hosts=$(sed '/ # lodestate$/d' /etc/hosts; cat $home/hosts)
[ "$hosts" = "$(cat /etc/hosts)" ] || printf '%s\n' "$hosts" >/etc/hosts

if [ -e $home/routes ]; then
  nft --file $home/nftables
  for subnet in $(ip route show proto $protocol | cut -d' ' -f1); do
    grep -q "^$subnet " $home/routes || ip route delete "$subnet" proto $protocol
  done
  while read -r subnet node; do
    ip route replace "$subnet" via "$node" proto $protocol
  done <$home/routes
fi
