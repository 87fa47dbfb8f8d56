AC_INIT([tensor], [1.0])

case $(uname -m) in
s390x) VECTOR_FLAGS=-mzvector ;;
*) AC_MSG_ERROR([this library is for IBM Z]) ;;
esac

AC_PROG_CC
AC_ARG_VAR([LD], [the compiler driver that links])
AC_SUBST([VECTOR_FLAGS])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
