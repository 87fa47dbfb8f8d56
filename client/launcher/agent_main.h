/* The agent's side of agent.h. */
#pragma once

/* Serves launchers until none has come for a while, or the cache folder is removed. Gives the exit status. */
int agent_main(void);
