PREFIX = /usr/local

versions: versions.o

install: versions
	install -D versions $(PREFIX)/bin/versions
