# shellcheck shell=bash
# Completion for bash. The command itself says what may come next: see cli/complete.c.

_assay() {
    local line=${COMP_LINE:0:COMP_POINT} words answer word
    read -ra words <<<"$line" # COMP_WORDS is split at = and : too
    [[ $line != *[[:space:]] ]] || words+=("")
    word=${words[${#words[@]} - 1]}

    local settled=${word%"$2"} # what bash will not replace
    COMPREPLY=()
    while IFS= read -r answer; do
        if [[ $answer == :files ]]; then
            compopt -o filenames 2>/dev/null
            while IFS= read -r answer; do COMPREPLY+=("$answer"); done < <(compgen -f -- "$2")
        else
            COMPREPLY+=("${answer#"$settled"}")
        fi
    done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
    if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *= ]]; then
        compopt -o nospace +o filenames 2>/dev/null
    fi
    return 0
}

complete -F _assay assay
