lbctl: lbctl.c

install: lbctl
	install -D lbctl /usr/local/bin/lbctl
