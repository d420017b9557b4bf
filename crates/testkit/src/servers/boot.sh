# Boots the server whose folder is the current one. Each stage runs the next in more namespaces,
# so all that it mounts and connects goes when the server's first process ends.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# Enters control groups below those of the tests, whose limits thus hold for it too.
confine() {
  while read -r group; do
    mkdir -p "$group"
    for setting in cpuset.cpus cpuset.mems; do
      [ ! -e "$group/$setting" ] || cp "$group/../$setting" "$group/$setting"
    done
    echo $$ >"$group/cgroup.procs"
  done <cgroups
  exec unshare --net sh "$0" connect
}

plug() {
  # It outlasts a reboot, as the others' ARP caches expect.
  hardware=$(echo "$3" | awk -F. '{printf "02:00:%02x:%02x:%02x:%02x", $1, $2, $3, $4}')
  ip link add "$1" address "$hardware" type veth peer name "$1-$$" netns "$SWITCH"
  nsenter --target "$SWITCH" --net ip link set "$1-$$" master "$2" up
  ip address add "$3/24" dev "$1"
  ip link set "$1" up
}

connect() {
  ip link set lo up
  plug eth0 public "$PUBLIC"
  plug eth1 private "$PRIVATE"
  ip route add default via "$GATEWAY"
  exec unshare --mount --uts --ipc --cgroup --pid --fork --kill-child sh "$0" start
}

# Puts a plain file with the text $2 over the kernel's file $1.
stand_in() {
  file=$(mktemp --tmpdir=run)
  printf '%b\n' "$2" >"$file"
  chmod 644 "$file"
  mount --bind "$file" "$1"
  rm "$file"
}

start() {
  hostname "$(cat changes/etc/hostname)"
  mount --types overlay --options "lowerdir=$SYSTEM,upperdir=changes,workdir=work" disk root
  # containerd makes overlays of its own, and those need a real file system below them.
  mkdir -p root/var/lib/containerd
  mount --bind containerd root/var/lib/containerd
  cd root
  for folder in dev run; do mount --types tmpfs --options mode=755 $folder $folder; done
  for device in full null random tty urandom zero; do cp --archive /dev/$device dev; done
  cp --archive dev/null dev/kmsg
  mkdir dev/pts
  mount --types devpts --options newinstance,gid=5,ptmxmode=666 pts dev/pts
  ln -s pts/ptmx dev/ptmx

  mount --types proc proc proc
  mount --bind proc/sys/net proc/sys/net
  mount --rbind proc/sys proc/sys
  mount --options remount,bind,ro "$PWD/proc/sys"
  for parameter in $KUBELET_PARAMETERS; do stand_in "proc/sys/$parameter" "$(cat "/proc/sys/$parameter")"; done
  stand_in proc/swaps 'Filename\n/swapfile file 1048576 0 -2'

  mount --types sysfs --options ro sysfs sys
  findmnt --submounts --raw --noheadings --output TARGET,FSTYPE,FS-OPTIONS /sys/fs/cgroup |
    while read -r target type options; do
      mkdir -p ".$target"
      mount --types "$type" --options "$options,rw" "$type" ".$target"
    done

  pivot_root . media
  cd /
  /bin/umount --lazy /media
  /bin/mount --make-rshared /
  exec /usr/bin/env --ignore-environment container=test \
    /usr/bin/setpriv --bounding-set -sys_module,-sys_rawio,-sys_time,-syslog /sbin/init
}

"${1:-confine}"
