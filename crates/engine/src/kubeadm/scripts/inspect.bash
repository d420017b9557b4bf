# Prints what there is to know, a line `NAME VALUE` for each fact. It changes nothing.
say() { printf '%s %s\n' "$1" "$2"; }
encoded() { base64 -w0 <"$1"; }
shopt -s nullglob

if [ -e "$step_lock" ] && ! flock --shared --timeout "$timeout" "$step_lock" true; then
  say busy yes
fi
# shellcheck source=/dev/null
. /etc/os-release
say system "${PRETTY_NAME-}"
say family "${ID-} ${ID_LIKE-}"
[ ! -d /run/systemd/system ] || say systemd yes
say machine "$(uname -m)"
say hostname "$(uname -n)"
say now "$(date +%s)"
say cpus "$(nproc)"
say memory "$(awk '$1 == "MemTotal:" {print $2}' /proc/meminfo)"
disk=$volumes
while [ ! -d "$disk" ]; do disk=$(dirname "$disk"); done
say disk "$(df --output=size -B1 "$disk" | tail -n 1)"
say arrival "$(cut -d' ' -f3 <<<"$1")"
ip -o -4 address | awk '{sub("/.*", "", $4); print "address", $4}'
ip -o -4 route show scope link | awk '$3 != "cni0" {print "link", $1}'

for path in /etc/kubernetes/{kubelet,admin}.conf /etc/kubernetes/manifests/* /var/lib/etcd/member \
  /etc/rancher/{k3s,rke2} /var/lib/rancher/{k3s,rke2}/agent /var/snap/microk8s /var/lib/k0s; do
  [ ! -e "$path" ] || say trace "$path"
done
for path in /{etc,lib}/systemd/system/kubelet.service.d/10-kubeadm.conf; do
  [ ! -e "$path" ] || say package "$path"
done

for path in "$home"/marks/*; do say mark "${path##*/} $(encoded "$path")"; done
if [ -e "$home/marks/files" ]; then
  while read -r wanted written path; do
    [ "$(sha256sum <"$path" 2>/dev/null)" = "$written  -" ] || wanted=edited
    say file "$path $wanted"
  done <"$home/marks/files"
fi
for path in "$volumes"/*; do say volume "${path##*/}"; done

cd /etc/kubernetes 2>/dev/null || exit 0
[ ! -e pki/ca.crt ] || say authority "$(sha256sum <pki/ca.crt)"
if [ -e admin.conf ]; then
  say admin "$(encoded admin.conf)"
  if kubectl --request-timeout 3s get --raw /readyz >/dev/null 2>&1; then say serving yes; fi
fi
for path in pki/*.crt pki/etcd/*.crt; do say certificate "$(encoded "$path")"; done
for path in admin.conf controller-manager.conf scheduler.conf; do
  [ ! -e $path ] || sed -n 's/^ *client-certificate-data: /certificate /p' $path
done
path=/var/lib/kubelet/pki/kubelet-client-current.pem
[ ! -e $path ] || say kubelet-certificate "$(sed '/END CERTIFICATE/q' $path | base64 -w0)"
for path in manifests/*.yaml; do
  say image "$(basename "$path" .yaml) $(sed -n 's/^ *image: //p' "$path" | head -n 1)"
done
