#!/usr/bin/env bash
# Writes docker/locks/ from pyproject.toml. Pins that still fit stay, unless --upgrade is given. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."
locks=docker/locks
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Every extra but those for development, for Apple's processors, and for OmniVoice.
mapfile -t extras < <(python3 -c 'import tomllib
extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]
print(*sorted(extras.keys() - {"dev", "mlx", "omnivoice"}), sep="\n")')

resolve() {
    uv pip compile --quiet --no-header --no-annotate --python-version 3.13 --python-platform x86_64-manylinux_2_40 "$@"
}

# NAME, then what goes into it. Versions come from the joint resolution, so any set of locks installs together.
lock() {
    resolve --constraints "$work/all.txt" --generate-hashes "${@:2}" >"$work/lock.txt"
    { echo "# Written by docker/lock.sh."; cat "$work/lock.txt"; } >"$locks/$1.txt"
}

python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' \
    >"$work/build.in"
# torch pins cuda-toolkit, so llama.cpp is compiled against the very libraries that torch brings.
echo 'cuda-toolkit[nvcc,nvvm,crt,cccl,cudart,cublas,nvml]' >"$work/nvcc.in"
echo 'llama-cpp-python' >"$work/llama.in"
grep -o -m 1 'torch==[0-9.]*' .ci/run >"$work/tested.txt"

find "$locks" -name '*.txt' -exec grep -h -o '^[a-z][^ ]*' {} + | sort -u >"$work/all.txt"
resolve pyproject.toml "$work"/*.in "${extras[@]/#/--extra=}" --constraints "$work/tested.txt" -o "$work/all.txt" "$@"

lock build "$work/build.in"
lock nvcc "$work/nvcc.in"
lock llama "$work/llama.in" --no-deps
lock base pyproject.toml --no-emit-package llama-cpp-python
mapfile -t in_base < <(grep -h -o '^[a-z][^=]*' "$locks/base.txt" "$locks/llama.txt")
for extra in "${extras[@]}"; do
    lock "$extra" pyproject.toml --extra "$extra" "${in_base[@]/#/--no-emit-package=}"
done
