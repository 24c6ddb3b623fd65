# shellcheck shell=bash
# Finds and installs what the checks need. Source it from the root of the checkout.

# Usage: need PROGRAM DEBIAN_PACKAGE HOMEBREW_FORMULA
need() {
  command -v "$1" >/dev/null || install_package "$2" "$3"
}

# Usage: install_package DEBIAN_PACKAGE HOMEBREW_FORMULA
install_package() {
  echo "Installing $1" >&2
  if command -v apt-get >/dev/null; then
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y "$1" >/dev/null
  elif command -v brew >/dev/null; then
    brew install "$2"
  else
    echo "Install $1, then run this again." >&2
    return 2
  fi
}

target_directory() {
  cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# Prints the path of Chrome or Chromium, if there is one. On Ubuntu, Chromium may be a snap that cannot read /tmp.
find_browser() {
  local browser
  for browser in google-chrome /Applications/{"Google Chrome.app","Chromium.app"}/Contents/MacOS/* chromium{,-browser}; do
    command -v "$browser" && return
  done
  return 1
}

# Usage: npm_package PACKAGE@VERSION. Prints the folder that it is installed in.
npm_package() {
  local folder=$PWD/target/npm/${1//[^[:alnum:].]/-}
  if [ ! -f "$folder/node_modules/.package-lock.json" ]; then
    need npm npm node >&2 || return
    mkdir -p "$folder"
    npm install --prefix "$folder" --ignore-scripts --silent --no-audit --no-fund "$1" >&2 || return
  fi
  echo "$folder"
}

# Usage: npm_program PACKAGE@VERSION PROGRAM. Prints the program's path.
npm_program() {
  local folder
  folder=$(npm_package "$1") || return
  echo "$folder/node_modules/.bin/$2"
}

# Usage: pip_program PACKAGE==VERSION PROGRAM. Prints the program's path.
pip_program() {
  local folder=$PWD/target/venv/${1/==/-}
  if [ ! -x "$folder/bin/$2" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv python >&2 || return
    python3 -m venv "$folder" >&2 || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$1" >&2 || return
  fi
  echo "$folder/bin/$2"
}

# Usage: web NPM_ARGUMENTS. Runs npm in the inspector's folder, with the packages of its lock file installed.
web() (
  need npm npm node
  cd crates/abide-server/web || return
  if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
    # The AI SDK asks for a newer Node, but the tests run it in Chromium.
    node --eval 'if (parseInt(process.versions.node) < 20) throw new Error("The inspector needs Node 20")' || return
    npm ci --loglevel error --no-audit --no-fund >&2 || return
  fi
  npm --silent "$@"
)

# Usage: shared_library FOLDER CRATE. Prints the path of what Cargo has built there.
shared_library() {
  if [ "$(uname)" = Darwin ]; then echo "$1/lib$2.dylib"; else echo "$1/lib$2.so"; fi
}

# Prints the folder of an environment with what the Python package's checks need.
python_environment() {
  local folder=$PWD/target/venv/packages wanted=packages/tests/requirements.txt
  if ! cmp -s "$wanted" "$folder/installed"; then
    python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv python >&2 || return
    python3 -m venv "$folder" >&2 || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted" >&2 || return
    cp "$wanted" "$folder/installed"
  fi
  echo "$folder"
}

# Usage: node_package NPM_ARGUMENTS. Runs npm for the package for Node, with the packages of its lock file installed.
node_package() {
  need npm npm node
  if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
    npm ci --include=dev --ignore-scripts --loglevel error --no-audit --no-fund >&2 || return
  fi
  npm --silent "$@"
}

# Prints the path of Bun, which comes in a package for each platform.
bun_program() {
  local folder
  folder=$(npm_package bun@1.5.0) || return
  find "$folder/node_modules/@oven" -path '*/bin/bun' | LC_ALL=C sort | tail -n 1
}
