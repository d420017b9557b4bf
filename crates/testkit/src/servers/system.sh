# Makes in $1 the disk of a newly rented Debian server, with the account `admin`, who may use sudo.
# A server has no internet, so what it can install is in a repository on that disk.
set -eu
disk=$1
# shellcheck disable=SC2016
mmdebstrap --quiet --variant=apt --include=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,openssl \
  --customize-hook='
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes -qq --download-only \
      containerd runc iptables nftables conntrack kmod
    mkdir "$1/opt/packages"
    mv "$1"/var/cache/apt/archives/*.deb "$1/opt/packages"' \
  bookworm "$disk"

cd "$disk"
(cd opt/packages && apt-ftparchive packages . >Packages)
echo 'deb [trusted=yes] file:/opt/packages ./' >etc/apt/sources.list
rm etc/ssh/ssh_host_* etc/resolv.conf
rm -f var/lib/dbus/machine-id
truncate --size 0 etc/machine-id
chroot . useradd --create-home admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/admin

# The kernel and the disk are the host's, so whatever looks after those stays off.
for unit in lib/systemd/system/*; do
  case ${unit##*/} in
    *getty* | *.timer | e2scrub* | *binfmt* | *pstore* | sys-kernel-* | *-audit.socket)
      [ -d "$unit" ] || ln -sf /dev/null "etc/systemd/system/${unit##*/}"
      ;;
  esac
done

# So is the swap. A server sees a made-up list of it, which this empties.
printf '#!/bin/sh\necho Filename >/proc/swaps\n' >sbin/swapoff
