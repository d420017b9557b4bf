# Gives the kubelet the cluster's settings, and starts it anew.
retry kubeadm upgrade node phase kubelet-config --patches "$home/patches"
systemctl restart kubelet
mark kubelet "$settings"
