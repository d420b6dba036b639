# Completion for fish. The command itself says what may come next: see cli/complete.c.

function __assay_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program $words[1]
    set -e words[1]
    for answer in ($program __complete $words "$word" 2>/dev/null)
        if test "$answer" = :files
            set -l name (string match -r '^.*=' -- "$word")
            printf '%s\n' "$name"(__fish_complete_path (string replace -r '^.*=' '' -- "$word"))
        else
            printf '%s\n' $answer
        end
    end
end

complete -c assay -f -a '(__assay_complete)'
