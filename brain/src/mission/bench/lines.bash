set -e -o pipefail
# Runs the script in $1. `set -e` alone goes on after a failure behind `!` or before `&&`, so a guard follows each
# command that may have one. The guard leaves `$?` as it was, and stops the script only under `set -e`.
skep_guard=$'case $?$- in 0*) ;; *e*) exit ;; *) (exit $?) ;; esac\n'
skep_script= skep_command=
while IFS= read -r skep_line; do
  skep_command+=$skep_line$'\n'
  # A command ends at the first line after which bash finds it complete.
  if [[ $skep_line != *\\ && -z $("$BASH" -O extglob -n <<<"$skep_command" 2>&1) ]]; then
    skep_script+=$skep_command
    if [[ $skep_command == *'&&'* || $skep_command == *'!'* ]]; then
      skep_script+=$skep_guard
    fi
    skep_command=
  fi
done <<<"$1"
set --
eval "$skep_script$skep_command"
