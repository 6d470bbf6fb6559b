set -e -o pipefail
# Runs the script in $1. `set -e` alone goes on after a failure behind `!` or before `&&`, so a guard follows each
# command that may have one. The guard fails in its place, and so leaves it to `set -e` whether that ends the script.
skep_guard='; case $? in 0) ;; *) (exit $?) ;; esac '
# A piece runs up to the next place where a command may end: a `;`, a comment or a new line.
skep_piece=$'^[;#\n]?([^;#\\\n]|\\\\.|[^[:blank:];\\\n]#)*'
# `[ -f .env ] && . ./.env` is a condition, and no failure.
skep_condition='^[;[:space:]]*((then|else|do|\{)[[:space:]]+)*(\[\[?[[:space:]]|\(\(|command -v ).*&&'
skep_script= skep_rest=$1$'\n' skep_guarding=

# Whether bash has no complaint about the script, with $1 between the part that is done and the rest.
skep_parses() { [[ -z $("$BASH" -O extglob -n <<<"$skep_script$1$skep_rest" 2>&1) ]]; }

while [[ $skep_rest ]]; do
  [[ $skep_rest =~ $skep_piece ]]
  skep_text=${BASH_REMATCH[0]:-${skep_rest:0:1}}
  skep_script+=$skep_text
  skep_rest=${skep_rest:${#skep_text}}
  if [[ $skep_text =~ $skep_condition ]]; then
    skep_guarding=
  elif [[ $skep_text == *'&&'* || $skep_text == *'!'* ]]; then
    skep_guarding=yes
  fi
  # A command ends here if the guard fits and nonsense does not. Inside quotes or a comment, both would.
  if [[ $skep_guarding ]] && skep_parses "$skep_guard" && ! skep_parses ' || ||'; then
    skep_script+=$skep_guard
  fi
done
set --
eval "$skep_script"
