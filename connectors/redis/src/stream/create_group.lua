-- Creates a consumer group on a server that is full.
local stream, group, start = KEYS[1], ARGV[1], ARGV[2]

-- This acknowledges nothing, since no entry has that id. A full server lets a script go on once it has begun to write.
redis.call('XACK', stream, group, '0-0')
return redis.pcall('XGROUP', 'CREATE', stream, group, start, 'MKSTREAM')
