# A base image and a folder of wheels, so that the tests build images with no registry and no network.
# Never publish this base: it holds this machine's apt settings.
folder=.peers/images
mkdir -p $folder
if [ ! -e $folder/base.tar ]; then
    . /etc/os-release
    mmdebstrap --quiet --variant=essential --include=python3,python3-pip "$VERSION_CODENAME" $folder/part.tar \
        $(ls /etc/apt/sources.list.d/debian.sources 2>/dev/null)
    mv $folder/part.tar $folder/base.tar
fi
# The stand-in for Vercel runs its commands on the same base.
[ -d $folder/usr ] || tar -xf $folder/base.tar -C $folder ./usr
version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
.venv/bin/pip download --quiet --only-binary :all: --python-version "$version" -r images/requirements.txt -d $folder/wheels

# The plug-in through which a recent `docker build` reaches BuildKit.
[ -x .peers/buildx/bin/docker-buildx ] || micromamba create -qy -p "$PWD/.peers/buildx" -c conda-forge docker-buildx=0.34
touch .peers/buildx/.installed

# The user who runs rootless podman. It can't log in, and useradd gives it subordinate ids.
getent passwd mcpyard-tests >/dev/null || useradd --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin mcpyard-tests
