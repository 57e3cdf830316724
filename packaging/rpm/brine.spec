# packaging/build lays out the files, and defines the brine_* macros.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: brine
Version: %{brine_version}
Release: %{brine_revision}
Summary: Remote execution and states for fleets that run Salt today
Group: System/Management
License: Unspecified
Packager: %{brine_maintainer}
Recommends: ca-certificates, git-core
Suggests: brine-salt, logrotate, python3
Requires(post): coreutils
Requires(preun): coreutils, sed

%description
Brine runs commands and Salt state trees on hosts across datacenters. One
program is the master, the syndic, the minion and the command line.

It installs beside Salt, and starts nothing until its service is enabled.

%package salt
Summary: Salt's command names for Brine
Group: System/Management
BuildArch: noarch
Requires: brine >= %{version}-%{release}
Conflicts: salt, salt-api, salt-cloud, salt-master, salt-minion, salt-syndic

%description salt
Links by which salt, salt-call, salt-key and Salt's other commands run Brine,
with their man pages and shell completions.

It cannot be installed beside Salt.

%install
mkdir -p %{buildroot}
cp -al "%{brine_trees}"/brine/. "%{brine_trees}"/brine-salt/. %{buildroot}

# A first install neither enables nor starts the service: the host has no config yet, or Salt still runs on it.
%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi
if [ "$1" -gt 1 ]; then
    /usr/libexec/brine/service restart || :
fi

%preun
if [ "$1" -eq 0 ]; then
    /usr/libexec/brine/service stop || :
    if command -v systemctl >/dev/null; then
        systemctl --no-reload --quiet disable brine.service || :
    fi
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
%dir /etc/brine
%dir /var/log/brine
%config(noreplace) /etc/logrotate.d/brine
/usr/bin/brine
/usr/lib/systemd/system/brine.service
/usr/libexec/brine
/usr/share/bash-completion/completions/brine
/usr/share/fish/vendor_completions.d/brine.fish
/usr/share/zsh/site-functions/_brine
%doc /usr/share/doc/brine
%doc /usr/share/man/man1/brine*

%files salt
/usr/bin/salt*
/usr/share/bash-completion/completions/salt*
/usr/share/fish/vendor_completions.d/salt*
/usr/share/zsh/site-functions/_salt*
%doc /usr/share/man/man1/salt*

%changelog
* %{brine_date} %{brine_maintainer} - %{version}-%{release}
- Package Brine %{version}.
