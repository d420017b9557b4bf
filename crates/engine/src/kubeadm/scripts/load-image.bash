# Loads the archive that is its input.
ctr --namespace k8s.io images import -
mark "image-$sha256" ""
