#!/usr/bin/env bash
# Makes .venv/ and the colcon workspace. A step runs again only when its inputs have changed.
# `setup.sh core` stops after the packages of `make demo`, and `setup.sh workspace` before
# compiling every package to bytecode.
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2
unset PYTHONDONTWRITEBYTECODE MAKEFLAGS  # colcon chooses its own job count

TORCH=torch==2.13.0
# The dependencies that an episode in a generated house does not import.
NON_CORE_PACKAGES='aiohttp|av|defusedxml|dracopy|gymnasium|httpx2|ifaddr|jproperties|lz4|matplotlib'
NON_CORE_PACKAGES+='|openai|pillow-heif|pycollada|pyspellchecker|rosbags|segno|tinyobjloader'
NON_CORE_PACKAGES+='|transforms3d|trimesh|yarl|zstandard'
UNUSED_MODULES='/tests/|/testing/_internal/|/transformers/models/(?!auto/)'
python=$PWD/.venv/bin/python

fail() {
    echo "Set-up: $*"
    exit 2
}

has_module() {
    "$1" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$2'))"
}

pip_install() {
    "$python" -m pip install --progress-bar off --no-compile "$@" >>log/setup.log 2>&1 || {
        tail -n 20 log/setup.log
        fail "pip could not install $*. The whole log is log/setup.log."
    }
}

# run_step FUNCTION STAMP INPUT...
run_step() {
    local run=$1 stamp=$2 checksum
    shift 2
    checksum=$(cksum "$@" | cksum)
    [[ -f $stamp && $(<"$stamp") == "$checksum" ]] && return
    rm -f "$stamp"
    "$run"
    echo "$checksum" >"$stamp"
}

make_venv() {
    local base=${PYTHON:-python3} options=()
    "$base" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "Python 3.10 or newer is needed. Name one: make setup PYTHON=python3.11"
    if [[ $ros != wheels ]]; then
        "$base" -c 'import rclpy' ||
            fail "$base cannot import ROS 2 $ros. Name its Python: make setup PYTHON=/usr/bin/python3"
    fi
    if [[ $ros != wheels ]] || has_module "$base" torch; then
        options=(--system-site-packages)
    fi
    "$base" -m venv "${options[@]}" .venv || {
        rm -rf .venv
        fail "Could not make .venv. On Debian and Ubuntu: apt install python3-venv"
    }
}

list_core_requirements() {
    sed -n '/^dependencies = \[/,/^]/s/^ *"\(.*\)",.*/\1/p' pyproject.toml |
        grep -Ev "^(torch|$NON_CORE_PACKAGES)[<>=]"
}

# Unpacking PyTorch takes as long as all the rest, so it runs in parallel. Its dependencies come
# last, since two pips must not install the same package.
install_core_packages() {
    local torch_job=
    if ! has_module "$python" torch; then
        echo "Installing $TORCH into .venv"
        pip_install --no-deps "$TORCH" &
        torch_job=$!
    fi
    list_core_requirements >log/core-requirements.txt
    echo "Installing into .venv:" $(sed 's/[<>=].*//' log/core-requirements.txt)
    pip_install --requirement log/core-requirements.txt
    pip_install --no-deps --editable .
    [[ -z $torch_job ]] || wait "$torch_job"
    echo "Installing PyTorch's dependencies"
    pip_install torch
}

install_python_packages() {
    echo "Installing the remaining Python packages into .venv"
    pip_install --editable '.[test]' --requirement requirements/colcon.txt
    command -v cmake >/dev/null || pip_install 'cmake>=3.20,<4'
}

install_ros_wheels() {
    echo "No ROS 2 distribution is sourced: installing rclpy's wheels"
    pip_install --no-deps --require-hashes --requirement requirements/ros-wheels.txt
    "$python" scripts/repair_ros_wheels.py
}

# pip would use one core, and compile thousands of modules that are never imported.
compile_packages() {
    echo "Compiling the packages to bytecode"
    "$python" -m compileall -qq -j 0 -x "$UNUSED_MODULES" .venv/lib || true  # as pip does, skip invalid files
}

build_workspace() {
    command -v "${CXX:-c++}" >/dev/null ||
        fail "ROS interfaces need a compiler. On Debian and Ubuntu: apt install g++ python3-dev"
    echo "Building the colcon workspace"
    local paths=(src) options=()
    # A build from scratch drops interfaces and executables that have been removed.
    rm -rf build install
    has_module "$python" tf2_msgs || paths+=(scripts/tf2_msgs)
    # With a distribution, this subset would hide the real package if Nav2 were installed later.
    [[ $ros != wheels ]] || paths+=(scripts/nav2_msgs)
    (
        export PATH=$PWD/.venv/bin:$PATH
        if [[ $ros == wheels ]]; then
            export AMENT_PREFIX_PATH=$PWD/.venv CMAKE_PREFIX_PATH=$PWD/.venv
            options=(--cmake-args "-DCMAKE_PROJECT_INCLUDE=$PWD/scripts/python_interfaces.cmake")
        fi
        # Run by the environment's Python, colcon writes executables that find its torch.
        "$python" -m colcon build --symlink-install --base-paths "${paths[@]}" "${options[@]}"
    ) >>log/setup.log 2>&1 || {
        tail -n 40 log/setup.log
        fail "colcon failed. The whole log is log/setup.log."
    }
}

mkdir -p log
venv_ros_distro=$(cat .venv/ros 2>/dev/null || true)
ros=${ROS_DISTRO:-wheels}
if [[ -n $venv_ros_distro && $venv_ros_distro != "$ros" ]]; then
    [[ $venv_ros_distro == wheels ]] ||
        fail "Source ROS 2 $venv_ros_distro first, or start again: make clean"
    fail ".venv has its own ROS 2, which cannot be mixed with $ros. Start again: make clean"
fi
[[ -x $python ]] || make_venv
echo "$ros" >.venv/ros

run_step install_core_packages .venv/core.stamp pyproject.toml
[[ ${1:-} != core ]] || exit 0

if [[ $ros == wheels && $(uname -sm) != "Linux x86_64" ]]; then
    fail "The ROS 2 wheels exist only for Linux on x86-64. Source a ROS 2 distribution first."
fi
run_step install_python_packages .venv/packages.stamp pyproject.toml requirements/colcon.txt
if [[ $ros == wheels ]]; then
    run_step install_ros_wheels .venv/wheels.stamp requirements/ros-wheels.txt \
        scripts/repair_ros_wheels.py
fi
ls launch models >log/launch-files  # they are linked, so only their names matter
run_step build_workspace install/workspace.stamp .venv/pyvenv.cfg requirements/ros-wheels.txt \
    colcon.meta src/*/package.xml src/*/setup.* src/eqa_interfaces/CMakeLists.txt \
    src/eqa_interfaces/*/* log/launch-files
[[ ${1:-} != workspace ]] || exit 0

run_step compile_packages .venv/bytecode.stamp .venv/packages.stamp requirements/ros-wheels.txt
