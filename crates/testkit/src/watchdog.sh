# Waits for the test process to end, then removes all that it left under $1.
# The test process holds the other end of standard input, so even SIGKILL is noticed.
root=$1
read -r _

find "$root" -name '*.pid' -type f | while read -r file; do
  read -r pid started _ <"$file" || continue
  # The start time tells our process from a later one with the same id.
  [ -n "$started" ] && [ "$(sed 's/.*) //' "/proc/$pid/stat" | cut -d' ' -f20)" = "$started" ] && kill -KILL "$pid"
done

# A node's mounts, links and processes go with its namespaces, but its containers' control groups stay.
for task in "$root"/*/containerd/state/io.containerd.runtime.v2.task/k8s.io/*; do
  for group in /sys/fs/cgroup/k8s.io/"${task##*/}" /sys/fs/cgroup/*/k8s.io/"${task##*/}"; do
    for _ in 1 2 3 4 5; do
      if [ ! -d "$group" ] || rmdir "$group"; then break; fi
      sleep 1
    done
  done
done

# So do a server's.
cat "$root"/*/*/cgroups | while read -r group; do
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ ! -d "$group" ] || find "$group" -type d -delete; then break; fi
    sleep 1
  done
done

# A dying process may still be writing.
for _ in 1 2 3 4 5; do
  rm -rf "$root" && break
  sleep 1
done
