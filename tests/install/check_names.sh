#!/usr/bin/env bash
# Each library, shared and static, must define the functions that its headers declare, and no other
# name that a program could see.
#
#   tests/install/check_names.sh FOLDER_OF_LIBRARIES FOLDER_OF_HEADERS
set -euo pipefail
export LC_ALL=C
libraries=$1 headers=$2 status=0

# Whether or not they are marked ASSAY_API.
declared_by() {
    printf '#include <assay/%s>\n' "$@" | "${CC:-cc}" -E -P -I "$headers" - | tr '\n;' ' \n' |
        grep -v typedef | grep -o 'assay_[a-z0-9_]* *(' | tr -d ' (' | sort -u
}

defined_by() {
    local table=()
    [[ $1 != *.so ]] || table=(-D)
    "${NM:-nm}" -g --defined-only "${table[@]+"${table[@]}"}" "$1" |
        awk 'NF == 3 { sub(/^_assay_/, "assay_", $3); print $3 }' | sort
}

check() {
    local file shared=$libraries/$1.so
    [[ -e $shared ]] || shared=$libraries/$1.dylib
    for file in "$shared" "$libraries/$1.a"; do
        if diff --label declared --label "$file" -U0 - <(defined_by "$file") <<<"$2"; then
            echo "$file: $(grep -c . <<<"$2") names, as declared"
        else
            status=1
        fi
    done
}

every_header=("$headers"/assay/*.h)
kernels=$(declared_by assay.h ops.h kernel.h)
harness=$(declared_by harness.h | grep -vxF "$kernels")
check libassay "$kernels"
check libassay_harness "$harness"
check libassay_model "$(declared_by "${every_header[@]##*/}" | grep -vxF -e "$kernels" -e "$harness")"
exit "$status"
