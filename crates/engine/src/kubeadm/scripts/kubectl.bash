# Runs kubectl with `arguments`, on a master.
kubectl "${arguments[@]}"
