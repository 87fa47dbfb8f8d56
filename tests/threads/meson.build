library = static_library('glib_order', 'glib_order.c', dependencies: base, build_by_default: false)
if get_option('b_sanitize') == 'thread'
    glib_order += library
endif
