--- Stands in for LuaSystem, with which busted times the tests.
return { gettime = os.time, monotime = os.clock }
