# Writes the files at `paths`, removes those that it wrote earlier, and has that take effect.
# The mark `files` has a line for each: the digest as wanted, the digest as written, the path.
pause=$(kubeadm config images list --kubernetes-version "$(kubeadm version -o short)" \
  ${repository:+--image-repository "$repository"} | grep /pause:)
config=/etc/containerd/config.toml
if [ -e $config ] && [ ! -e "$home/marks/files" ] && [ ! -e $config.before-lodestate ]; then
  cp -p $config $config.before-lodestate
fi

mkdir -p "$home/patches"
before=$(cat "$home/marks/files" 2>/dev/null || true)
after=
for index in "${!paths[@]}"; do
  path=${paths[index]}
  mkdir -p "$(dirname "$path")"
  printf %s "${contents[index]//@PAUSE@/$pause}" >"$path.part"
  mv "$path.part" "$path"
  after+="${digests[index]} $(sha256sum <"$path" | cut -d' ' -f1) $path"$'\n'
done
while read -r _ _ path; do
  [ -z "$path" ] || [[ $after == *" $path"$'\n'* ]] || rm -f "$path"
done <<<"$before"

# The mark comes last, so what a run has not yet put into effect still counts as new.
is_new() { ! grep -qxF "$(grep " $1\$" <<<"$after")" <<<"$before" || [[ " $edited " == *" $1 "* ]]; }
systemctl daemon-reload
if is_new $config; then systemctl restart containerd; fi
sh "$home/boot"
systemctl enable --quiet kubelet
systemctl enable --quiet --now lodestate-node.timer
# A container has a copy of /etc/hosts from when it started.
if [ "$before" ] && is_new "$home/hosts"; then restart_containers kube-proxy; fi
mark files "$after"
