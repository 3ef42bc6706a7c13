# The goal of the Ask action, for a latched topic.
string question
uint32 max_actions
