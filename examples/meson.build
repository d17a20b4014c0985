# The examples that are written in C. The others are scripts for relics-lua.
subdir('host')
subdir('minimal')
subdir('web')
