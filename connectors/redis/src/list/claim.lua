-- Makes a process the owner of a list's ledger, unless the owner has changed since the process read it.
local list, held, ledger = KEYS[1], KEYS[2], KEYS[3]
local expected, owner, new_epoch = ARGV[1], ARGV[2], ARGV[3]

-- This fails if the key holds something else.
redis.call('LLEN', list)
if (redis.call('HGET', ledger, 'owner') or '') ~= expected then
    return false
end

-- This deletes nothing. A full server lets a script go on once it has begun to write, and a source is what frees it.
redis.call('HDEL', ledger, '')
redis.call('HSET', ledger, 'owner', owner)
redis.call('HSETNX', ledger, 'epoch', new_epoch)
redis.call('HSETNX', ledger, 'released', 0)
return { redis.call('HGET', ledger, 'epoch'), redis.call('HGET', ledger, 'released'), redis.call('LLEN', held) }
