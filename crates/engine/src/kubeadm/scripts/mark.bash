# Sets one mark.
mark "$name" "$value"
