# Puts its input at `path`, or unpacks `members` from it into that folder.
mkdir -p "$(dirname "$path")"
cat >"$path.part"
[ "$(sha256sum <"$path.part")" = "$sha256  -" ] || fail "$path has not arrived whole"
if [ ${#members[@]} -gt 0 ]; then
  mkdir -p "$path"
  tar --extract --gzip --no-same-owner --file "$path.part" --directory "$path" --no-anchored "${members[@]}"
  rm "$path.part"
  exit 0
fi
chmod 755 "$path.part"
if [ "$version" ]; then
  case $path in
    */kubeadm) found=$("$path.part" version) ;;
    */kubectl) found=$("$path.part" version --client) ;;
    *) found=$("$path.part" --version) ;;
  esac
  grep -qwF "v$version" <<<"$found" || fail "its source has another version than $version: $found"
fi
mv "$path.part" "$path"
