#!/bin/sh
# Reduces a made-up night with fringes, in the new folder $1. Further arguments, such as --cluster, go to every call.
set -eu
folder=${1:?name a new folder}
shift
oarsman ccd generate --out "$folder" --frames 9 --fringes "$@"
cd "$folder"

# Each master is made with all those before it.
set -- --instrument camera.toml "$@"
for kind in bias dark flat; do
    oarsman ccd combine "$kind"-*.fits --kind "$kind" --out "$kind.fits" "$@"
    set -- "$@" "--$kind" "$kind.fits"
done
oarsman ccd combine sky-*.fits --kind fringe --out fringe.fits "$@"
oarsman ccd reduce sky-*.fits --out reduced --fringe fringe.fits --catalog stars.csv "$@"
