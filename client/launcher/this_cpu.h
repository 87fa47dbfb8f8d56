/* What "native" means on this machine. */
#pragma once

/* Of the first processor, less what differs from one moment or core to the next. The caller owns it. */
char *this_cpu_digest(void);
