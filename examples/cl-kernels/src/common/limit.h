// Every kernel's results stay within this.
#define LIMIT ((DATA_T)6)
