"""Function words, which say nothing of a document's topic.

All languages share one set, so a word that carries meaning in English (die, war, son, car) is not listed.
"""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

_BY_LANGUAGE = {
    "English": """said says say mr mrs ms did does don doesn didn isn wasn aren weren won wouldn couldn shouldn
        hasn haven ll ve just like got http https www""",
    "Chinese": """我们 你们 他们 她们 它们 自己 大家 这个 那个 这些 那些 这样 那样 这种 那种 这里 那里 这么
        那么 这是 什么 怎么 怎样 如何 为什么 哪些 一个 一些 一种 一样 一直 一定 一般 一下 没有 不是 不能 不会
        不要 就是 还是 只是 也是 都是 而是 但是 可是 不过 然而 而且 并且 以及 或者 因为 所以 因此 由于 如果
        虽然 即使 只要 只有 无论 不仅 对于 关于 为了 通过 根据 按照 随着 除了 作为 可以 可能 能够 应该 已经
        正在 曾经 还有 其中 其他 其它 另外 此外 同时 然后 之后 之前 以后 以前 之间 以上 以下 目前 现在 时候
        非常 十分 比较 很多 许多 有些 所有 任何 进行 表示 认为 其实 甚至 当然 是否 等等 我們 你們 他們 她們
        這個 那個 這些 這樣 這種 這裡 什麼 怎麼 一個 一種 沒有 還是 還有 因為 由於 雖然 對於 關於 為了 應該
        已經 然後 之後 以後 現在 時候 進行 認為""",
    "Dutch": "het een van dat op te zijn voor niet aan er ook als bij maar om dan nog naar uit wordt deze heeft",
    "French": """le la les un une des du de et ou où mais donc ni que qui quoi dont ce cet cette ces il elle
        ils elles je tu nous vous se sa ses leur leurs mon ma mes notre votre ne pas est sont été être était
        avoir ont avait dans sur sous avec sans par au aux en lui qu très aussi comme tout tous même après entre""",
    "German": """der das den dem des ein eine einer einen einem eines und oder aber auch nicht ist sind waren
        wird werden wurde wurden haben hatte sein seine ich du er sie es wir ihr ihre sich von vom zu zum zur im
        auf aus bei nach für über unter vor durch um als wie wenn dass noch nur schon sehr diese dieser dieses
        kann""",
    "Italian": "il lo gli di del della dei delle che non sono alla nel nella anche più ma da dal questo questa",
    "Portuguese": "os um uma não são com dos das na nos nas ao pelo pela mais foi seu sua ou em também",
    "Russian": """не на что как это по но из за от до для же бы ли то так все всё он она оно они мы вы ты его
        её ее их был была было были быть есть или если когда где уже ещё еще только также при про под над без
        после этот эта эти этого этом который которая которые может очень чтобы со во об""",
    "Spanish": """el los las una unos unas del al por para con como más pero sus su es fue ser está están han
        ha hay este esta estos estas ese esa lo ya muy también entre sobre cuando porque desde hasta""",
}

STOP_WORDS = ENGLISH_STOP_WORDS.union(*(words.split() for words in _BY_LANGUAGE.values()))
