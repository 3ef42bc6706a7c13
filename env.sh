# Puts this shell in the workspace that `make setup` built:  . ./env.sh
# Plain sh cannot tell where a sourced file is, so there it must be in the current folder.
_eqa_root=$(cd "$(dirname "${BASH_SOURCE:-$0}")" >/dev/null && pwd)
[ -f "$_eqa_root/colcon.meta" ] || _eqa_root=$PWD

if [ ! -f "$_eqa_root/install/workspace.stamp" ]; then
    if [ -f "$_eqa_root/.venv/core.stamp" ]; then
        echo "Only the demo's packages are installed. For ROS and the rest, run: make setup" >&2
        . "$_eqa_root/.venv/bin/activate"
        unset _eqa_root
        return 0
    fi
    echo "There is no workspace yet. Run: make setup" >&2
    unset _eqa_root
    return 1
fi

# The scripts below read unset variables.
case $- in *u*) _eqa_strict=1 && set +u ;; *) _eqa_strict= ;; esac

. "$_eqa_root/.venv/bin/activate"
if [ "$(cat "$_eqa_root/.venv/ros")" = wheels ]; then
    export AMENT_PREFIX_PATH="$_eqa_root/.venv${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}"
fi
COLCON_CURRENT_PREFIX=$_eqa_root/install
. "$_eqa_root/install/local_setup.sh"

[ -z "$_eqa_strict" ] || set -u
unset _eqa_root _eqa_strict COLCON_CURRENT_PREFIX
