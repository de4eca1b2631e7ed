-- One step of reading a list. Items move from the list to a held list, and are deleted there once they are safe.
-- They are numbered from 0 in the order in which they were moved, and `released` is the number of the first held one.
local list, held, ledger = KEYS[1], KEYS[2], KEYS[3]
local owner, side = ARGV[1], ARGV[2]
local safe, given, wanted, room = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

local current = redis.call('HGET', ledger, 'owner')
if not current then
    return redis.error_reply('TRYAGAIN the server has lost its note of what was taken from the list')
elseif current ~= owner then
    return redis.error_reply('TAKENOVER another process reads it under the same name; give each its own `consumer`')
end

-- This deletes nothing. A full server lets a script go on once it has begun to write, and a source is what frees it.
redis.call('HDEL', ledger, '')

local released = tonumber(redis.call('HGET', ledger, 'released'))
if safe > released then
    redis.call('LTRIM', held, safe - released, -1)
    released = redis.call('HINCRBY', ledger, 'released', safe - released)
end

-- Held items that were not given come first: they are those of a reply that was lost, or of a process that died.
local items = {}
local skipped, count = given - released, redis.call('LLEN', held)
while #items < wanted and room > 0 do
    local item
    if skipped + #items < count then
        item = redis.call('LINDEX', held, skipped + #items)
    else
        item = redis.call('LMOVE', list, held, side, 'RIGHT')
    end
    if not item then
        break
    end
    items[#items + 1] = item
    room = room - #item
end
return items
