#compdef assay
# Completion for zsh. The command itself says what may come next: see cli/complete.c.

local -a answers
local before=$compstate[nmatches]
answers=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
compadd -S '' -- ${(M)answers:#*=}
compadd -- ${${answers:#*=}:#:files}
if (( ${answers[(Ie):files]} )); then
    compset -P '*='
    _files
fi
(( compstate[nmatches] > before ))
