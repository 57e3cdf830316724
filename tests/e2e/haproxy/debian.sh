# Turns the mount namespace that it runs in into a Debian host without systemd, whose only repository is the
# packages in $packages. It has the real host's programs, less those packages, and changes none of its files.

# Only a user namespace with a single user will do, never the real host.
[ "$(awk '{ print $3 }' /proc/self/uid_map)" = 1 ] || exit 1

for folder in /run /var/log /var/cache; do
    mount -t tmpfs -o mode=755 scratch $folder
done
mkdir -p /run/repo /run/etc /run/dpkg/info /run/dpkg/updates /run/upper /var/cache/apt /var/log/apt

cd /run/repo
cp "$packages"/*.deb .
dpkg-scanpackages . >Packages 2>/dev/null
offered=$(sed -n 's/^Package: //p' Packages)

# Without their own dependencies, the packages that remain do not miss those that are taken away.
dpkg-query -W -f '${db:Status-Status} ${Architecture} ${Package} ${Version} ${Provides}\n' |
    while read -r state architecture name version provides; do
        [ "$state" = installed ] && [ ! -e "/run/dpkg/info/$name.list" ] || continue
        case " $(echo $offered) " in *" $name "*) continue ;; esac
        printf '%s\n' "Package: $name" "Status: install ok installed" "Version: $version" "Maintainer: nobody" \
            "Architecture: $architecture" ${provides:+"Provides: $provides"} "Description: as on the host" ""
        : >"/run/dpkg/info/$name.list"
    done >/run/dpkg/status

# The overlays' upper layers begin with the folders to be written to, which are then ours even without root, and
# with a whiteout for each file that the host must lack.
cd /run/upper
mkdir -p usr/bin usr/sbin usr/lib usr/local/bin usr/local/src var/lib/apt var/lib/dpkg var/lib/systemd
ln -s usr/lib lib
for package in /run/repo/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --no-same-owner --keep-directory-symlink
done
touch usr/bin/systemctl usr/bin/systemd-tmpfiles usr/sbin/runlevel usr/sbin/policy-rc.d usr/local/bin/lbctl
find usr var ! -type d | while read -r file; do rm "$file" && mknod "$file" c 0 0; done
for folder in /usr /var/lib; do
    mkdir -p /run/work$folder
    mount -t overlay -o userxattr,lowerdir=$folder,upperdir=/run/upper$folder,workdir=/run/work$folder scratch $folder
done
mount --bind /run/dpkg /var/lib/dpkg
mount -t tmpfs scratch /var/lib/apt
mount -t tmpfs scratch /var/lib/systemd

cd /run/etc
cp -L /etc/os-release /etc/debian_version /etc/ld.so.cache /etc/ld.so.conf .
cp -R /etc/alternatives /etc/ld.so.conf.d .
mount --bind /run/etc /etc
mkdir -p init.d apt/apt.conf.d apt/preferences.d dpkg
echo "127.0.0.1 localhost $(uname -n)" >hosts
echo 'hosts: files' >nsswitch.conf
echo 'deb [trusted=yes] file:/run/repo ./' >apt/sources.list
echo 'APT::Sandbox::User "root"; Dpkg::Use-Pty "false";' >apt/apt.conf
echo force-unsafe-io >dpkg/dpkg.cfg

# A user namespace has no user but root, so the package can neither add its account nor start its service.
printf '%s\n' root:x:0:0::/run:/bin/sh haproxy:x:900:900::/var/lib/haproxy:/usr/sbin/nologin >passwd
printf '%s\n' root:x:0: haproxy:x:900: >group
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
printf '#!/bin/sh\necho N 2\n' >/usr/sbin/runlevel
chmod +x /usr/sbin/policy-rc.d /usr/sbin/runlevel
echo 0 >/proc/sys/net/ipv4/ip_nonlocal_bind
