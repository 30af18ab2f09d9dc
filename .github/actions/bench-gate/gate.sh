#!/usr/bin/env bash
# Saves a baseline from the base commit, gates the working tree on it, and writes a report.
# Run it from the repository's root. action.yml describes the GATE_ variables. GATE_COMMAND, if
# set, is a wgslfuse that is installed already.
set -euo pipefail

project=$(cd "$(dirname "$0")/../../.." && pwd)
specs=${GATE_SPECS:-specs}
shard=${GATE_SHARD:-1/1}
read -ra options <<<"--shard $shard ${GATE_OPTIONS:-}"
read -ra packages <<<"${GATE_INSTALL:-}"
gate=(--threshold "${GATE_THRESHOLD:-5%}")
if [ "${GATE_STRICT:-false}" = true ]; then gate+=(--strict); fi

if ! base=$(git rev-parse --quiet --verify --end-of-options "${GATE_BASE:-}^{commit}"); then
    echo "error: the base commit '${GATE_BASE:-}' is not here; check out with fetch-depth: 0" >&2
    exit 2
fi
mkdir -p "$GATE_OUT"
out=$(cd "$GATE_OUT" && pwd)
baseline=$out/base-${shard//\//-of-}.json
results=$out/head-${shard//\//-of-}.json
rm -f "$baseline" "$results"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints the wgslfuse for the commit in this folder, installed under the name in $1 if need be.
install() {
    if [ -n "${GATE_COMMAND:-}" ]; then
        echo "$GATE_COMMAND"
        return
    fi
    python3 -m venv "$scratch/$1" >&2 &&
        "$scratch/$1/bin/pip" install --quiet "${packages[@]:-$project}" >&2 &&
        echo "$scratch/$1/bin/wgslfuse"
}

head_command=$(install head)
sh "$project/.ci/ensure-adapter" "$head_command"

git clone --quiet --shared --no-checkout . "$scratch/base"
git -C "$scratch/base" checkout --quiet --detach "$base"
if [ -e "$scratch/base/$specs" ]; then
    (
        cd "$scratch/base"
        base_command=$head_command
        if [ ${#packages[@]} -gt 0 ]; then base_command=$(install base-tool); fi
        # A wrong case there must not block the change that mends it. The gate lists it.
        GITHUB_STEP_SUMMARY='' "$base_command" bench "${options[@]}" --save "$baseline" -- "$specs" ||
            [ -f "$baseline" ]
    )
    options+=(--against "$baseline" "${gate[@]}")
else
    echo "The base commit has no $specs, so there is nothing to race yet."
fi

status=0
"$head_command" bench "${options[@]}" --save "$results" -- "$specs" || status=$?
if [ -f "$results" ]; then
    "$head_command" report "$out" --html "$out/report.html" >/dev/null
fi
exit $status
