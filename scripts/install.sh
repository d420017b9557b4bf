#!/bin/sh
# Installs a released lodestate into ~/.local/bin, or into LODESTATE_INSTALL_DIR. It needs no root.
set -eu

# Each release's copy of this script has that release's address here.
release=

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# In a function, so that a download that is cut short runs nothing.
main() {
  from=${LODESTATE_RELEASE_URL:-$release}
  [ -n "$from" ] || fail "this copy belongs to no release: set LODESTATE_RELEASE_URL to the folder of one"
  case $(uname -sm) in
    "Linux x86_64") target=x86_64-unknown-linux-musl ;;
    "Linux aarch64" | "Linux arm64") target=aarch64-unknown-linux-musl ;;
    "Darwin x86_64") target=x86_64-apple-darwin ;;
    "Darwin arm64") target=aarch64-apple-darwin ;;
    *) fail "there is no build for $(uname -sm): use cargo install" ;;
  esac
  archive=lodestate-$target.tar.gz
  folder=${LODESTATE_INSTALL_DIR:-$HOME/.local/bin}
  mkdir -p "$folder" || fail "cannot make $folder: set LODESTATE_INSTALL_DIR"
  work=$(mktemp -d "$folder/.lodestate-XXXXXX") || fail "cannot write to $folder: set LODESTATE_INSTALL_DIR"
  trap 'rm -rf "$work"' EXIT
  for file in "$archive" "$archive.sha256"; do
    curl --fail --silent --show-error --location --output "$work/$file" "$from/$file" ||
      fail "cannot download $from/$file"
  done
  if command -v sha256sum >/dev/null; then check=sha256sum; else check='shasum -a 256'; fi
  (cd "$work" && $check -c "$archive.sha256" >/dev/null 2>&1) || fail "$archive does not have its published digest"
  tar -xzf "$work/$archive" -C "$work" lodestate
  version=$("$work/lodestate" --version)
  mv "$work/lodestate" "$folder/lodestate"
  echo "Installed $version in $folder."
  case :$PATH: in
    *":$folder:"*) ;;
    *) echo "Add that folder to your PATH." ;;
  esac
}

main
