#include "common/project/wrapper.h"

/* clang-format off */
const Shape wrapper_flags_shape = SHAPE(WrapperFlags, "a wrapper's flags",
    MEMBER(WrapperFlags, language, AS_TEXT, REQUIRED),
    MEMBER(WrapperFlags, pattern, AS_TEXT),
    MEMBERS(WrapperFlags, AS_WORDS, machine, flags));

const Shape wrapper_shape = SHAPE(Wrapper, "a wrapper",
    MEMBER(Wrapper, covered, AS_TEXT, REQUIRED),
    MEMBER(Wrapper, real, AS_TEXT, REQUIRED),
    MEMBER(Wrapper, project, AS_TEXT, REQUIRED),
    MEMBER(Wrapper, flags, AS_LIST, .shape = &wrapper_flags_shape),
    MEMBER(Wrapper, link, AS_WORDS),
    MEMBERS(Wrapper, AS_FLAG, lacks_seed, takes_own_path));
/* clang-format on */
