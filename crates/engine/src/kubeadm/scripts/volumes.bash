# Makes the folders of the volumes `made`, and erases those of the volumes `erased`.
install -d -m 700 "$volumes"
for name in "${made[@]}"; do install -d -m 777 "$volumes/$name"; done
for name in "${erased[@]}"; do
  ! grep -qF "/$name " /proc/self/mountinfo || fail "the volume $name is still mounted"
  rm -rf --one-file-system "${volumes:?}/${name:?}"
done
