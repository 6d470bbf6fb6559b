set -e -o pipefail
# Runs each command of $1 through eval. So one that fails stops the rest, also where `set -e` alone lets it
# pass: after `!`, or before `&&`. A command ends at the first line after which bash finds it complete.
skep_commands=() skep_command=
while IFS= read -r skep_line; do
  skep_command+=$skep_line$'\n'
  if [[ $skep_line != *\\ && -z $("$BASH" -n <<<"$skep_command" 2>&1) ]]; then
    skep_commands+=("$skep_command") skep_command=
  fi
done <<<"$1"
set --
for skep_command in "${skep_commands[@]}" "$skep_command"; do
  # An empty line or a comment would hide the status of the command before it.
  [[ $skep_command =~ ^[[:space:]]*(#[^$'\n']*$'\n')?$ ]] || { eval "$skep_command"; skep_status=$?; }
done
exit "${skep_status:-0}"
